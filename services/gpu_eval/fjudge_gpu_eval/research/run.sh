# Lays out a task in its jail as FrontierCS does, and runs the evaluator or an isolated solution.
# The stage that it reached is written to /work/.judge/stage.
#
#   run.sh evaluate HOME SOLUTION [PATTERN...]    run the evaluator; each pattern must match a file after the set-up
#   run.sh serve HOME SOLUTION PROXY              serve an isolated solution to the stand-in PROXY
set -e
mode=$1 home=$2 solution=$3
shift 3
note() { echo "$1" >/work/.judge/stage; }

mkdir -p /work/.judge /work/solution "${solution%/*}" "$HOME" "/work/research/$home"
cp -RsT /env/home "$HOME"
cp -RT --no-preserve=mode /judge/task /work/research
chmod -R u+x /work/research
cp --no-preserve=mode /judge/solution "$solution"
ln "$solution" /work/solution/
cd "/work/research/$home"

if [ "$mode" = serve ]; then
    exec python3 -u -c 'import sys; del sys.path[0]; import fjudge_proxy.server as server; server.main(sys.argv.pop())' "$1"
fi

if [ -d /judge/docker ]; then PATH=/judge/docker:$PATH; fi

# Start the task's scripts from bash, as FrontierCS does, so that a script with no #! line works.
if [ -f set_up_env.sh ]; then ./set_up_env.sh >&2; fi
for pattern; do
    compgen -G "/work/research/$pattern" >/dev/null || { echo "nothing matches $pattern" >&2; note no_data; exit 1; }
done

ln -s "/proc/$$/fd/1" /work/.judge/stdout
# The stand-in for a solution in C++ needs to know how it is compiled; see proxy/compiler.py.
if [ -x /judge/proxy ]; then
    mkdir /work/.judge/bin
    for name in g++ c++ gcc clang++; do
        compiler=$(command -v $name) || continue
        printf '#!/bin/bash\nexec /judge/proxy compiler %q "$@"\n' "$compiler" >/work/.judge/bin/$name
        chmod +x /work/.judge/bin/$name
        if [ "$CXX" = "$compiler" ]; then CXX=/work/.judge/bin/$name; fi
    done
    PATH=/work/.judge/bin:$PATH
fi

# Reset the solution's access time, in order to see afterwards whether the evaluator read the file.
touch -a -d @0 "$solution"
note evaluating
./evaluate.sh && status=0 || status=$?
[ "$(stat -c %X "$solution")" != 0 ] || note unread
exit $status
