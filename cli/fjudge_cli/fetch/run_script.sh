# Lays out a task in its jail, and runs one of its scripts. Each pattern must match a file afterwards.
# The script's output goes to stderr. On stdout, a line every second gives the bytes that it has written.
#
#   run_script.sh HOME SCRIPT [PATTERN...]
set -e
home=$1 script=$2
shift 2

mkdir -p /work/.judge/failed /work/datasets "$HOME" "/work/research/$home"
cp -RsT /env/home "$HOME"
cp -RT --no-preserve=mode /judge/task /work
chmod -R u+x /work/research
# FrontierCS's scripts put data in `../../../datasets`. Make that the same folder as /datasets, however deep the task is.
[ -e /work/research/datasets ] || ln -s ../datasets /work/research/datasets
cd "/work/research/$home"

used() { echo $(($(stat -f -c '(%b - %f) * %S' /work))); }
before=$(used)
while sleep 1; do echo $(($(used) - before)); done &

"./$script" >&2
for pattern; do
    compgen -G "/work/research/$pattern" >/dev/null || { echo "the script left nothing that matches $pattern" >&2; exit 1; }
done
