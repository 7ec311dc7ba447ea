"""A jail whose root is a writable view of some layers."""

import os

from fjudge import trees
from fjudge.environments import images, mounting
from fjudge.sandbox import CONTAINER, Command, JailSpec
from fjudge_gpu_eval.research.containers.images import give_to_jails
from tests.support.toy_images import write_toy_image

SCRIPT = """
try() { if (eval "$1") >/dev/null 2>&1; then echo "can $1"; fi; }
id -u
cat /out/log /proc/self/personality
while read -r name value; do [[ $name == Cap@(Prm|Eff|Amb): ]] && echo $((16#$value)); done </proc/self/status
while read -r name _; do [[ $name == *: ]] && echo "$name"; done </proc/net/dev
try 'echo more >>/out/log'
try 'rm -r /src'
try '/out/toy /out/log'
try ': </proc/1/mem'
try ': </proc/1/environ'
try 'cd /proc/1/root'
try 'cd /../layers'
try ': >>/proc/sys/kernel/core_pattern'
try ': >>/proc/sysrq-trigger'
"""


async def test_container_is_root_without_privileges_and_changes_only_its_own_view(sandbox, tmp_path):
    images.unpack(write_toy_image(tmp_path / "toy.tar"), tmp_path)
    (tmp_path / "top").mkdir()
    layers = (tmp_path / "top", tmp_path / images.ROOT)
    give_to_jails(layers[1])
    before = trees.fingerprint(layers[1])
    spec = JailSpec(profile=CONTAINER, cores=(max(os.sched_getaffinity(0)),), files=(), layers=layers)
    argv = ("/bin/bash", "-c", SCRIPT)
    command = Command(argv=argv, limits=mounting.limits(60, 1 << 30, 1), files={}, env={"LD_LIBRARY_PATH": "/usr/lib"})
    async with sandbox.open(spec) as jail:
        reports = [await jail.run(command) for _ in range(2)]
    allowed = ["can echo more >>/out/log", "can rm -r /src", "can /out/toy /out/log"]  # the last needs LeakSanitizer
    facts = ["0", "log", "00040000", "0", "0", "0", "lo:"]  # that personality turns off random addresses
    for report in reports:
        assert report.stdout.decode().splitlines() == [*facts, *allowed], report.stderr
    assert trees.fingerprint(layers[1]) == before
