#!/bin/bash
# Takes the place of curl and wget in a download script's jail. It sends their URLs to the operator's mirrors.
#
# A script may ignore a failed download, and go on with part of a file. So each failure is noted under the name of the
# file, until a download of that name succeeds.
arguments=() urls=()
for argument; do
    if [[ $argument =~ ^(--url=)?[A-Za-z]+://([^/?#]*)(.*)$ ]]; then
        option=${BASH_REMATCH[1]} host=${BASH_REMATCH[2],,} rest=${BASH_REMATCH[3]}
        for mirror in $FJUDGE_MIRRORS; do
            if [ "${mirror%%=*}" = "$host" ]; then argument=$option${mirror#*=}$rest; fi
        done
        urls+=("${argument#"$option"}")
    fi
    arguments+=("$argument")
done

program=${0##*/}
env -u LD_LIBRARY_PATH "/judge/tools/bin/$program" "${arguments[@]}"
status=$?

for url in "${urls[@]}"; do
    note=/work/.judge/failed/$(md5sum <<<"${url##*/}" | cut -c-32)
    if [ $status = 0 ]; then rm -f "$note"; else echo "$program could not download $url (status $status)" >"$note"; fi
done
exit $status
