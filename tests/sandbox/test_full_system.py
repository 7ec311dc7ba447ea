"""What the evaluator's sandbox profile allows, and what it still forbids."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fjudge.environments import mounting, system_packages
from fjudge.programs import conda, runtime
from fjudge.sandbox import Command

ESCAPES = """
import ctypes, locale, os, socket
libc = ctypes.CDLL(None, use_errno=True)
def works(call):
    try:
        return call() != -1
    except OSError:
        return False
server = socket.create_server(("127.0.0.1", 0))
os.sched_setaffinity(0, range(64))
assert len(os.sched_getaffinity(0)) == 1
os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
assert os.sched_getscheduler(0) != os.SCHED_IDLE
locale.setlocale(locale.LC_ALL, "C.UTF-8")
attempts = {
    "make a user namespace": lambda: libc.unshare(0x10000000),
    "mount": lambda: libc.mount(b"x", b"/tmp", b"tmpfs", 0, None),
    "trace": lambda: libc.ptrace(0, 0, 0, 0),
    "read the runner": lambda: open("/proc/1/mem", "rb"),
    "take the runner's descriptors": lambda: os.readlink("/proc/1/fd/0"),
    "set the kernel": lambda: open("/proc/sys/kernel/core_pattern", "a"),
    "open a vsock": lambda: socket.socket(40),
    "write to its system": lambda: open("/usr/x", "w"),
    "use its own loopback": lambda: socket.create_connection(server.getsockname()),
}
print([name for name, call in attempts.items() if works(call)], sorted(filter(str.isdigit, os.listdir("/proc"))))
"""


async def test_evaluator_sees_only_its_own_processes_and_cannot_gain_privileges(sandbox, tmp_path):
    system = await mounting.pinned_system("3.11", tmp_path)
    command = Command(argv=("/usr/bin/python3", "-c", ESCAPES), limits=mounting.limits(60, 1 << 30, 1), files={})
    async with sandbox.open(system.jail_spec([max(os.sched_getaffinity(0))])) as jail:
        report = await jail.run(command)
    assert report.stdout == b"['use its own loopback'] ['1', '2']\n", report.stderr


IDS = """
import os
assert os.waitpid(os.posix_spawn("/bin/sh", ["sh", "-c", ":"], {}, resetids=True), 0)[1] == 0  # as GNU make 4.3 does
print(*(line.split()[0] for line in open("/proc/self/uid_map")))
for name, count in {"set%sid": 1, "setre%sid": 2, "setres%sid": 3}.items():
    for call in (getattr(os, name % sort) for sort in "gu"):
        call(*[1000] * count)
        try:
            call(*[1001] * count)
        except OSError:
            continue
        print("took a spare id with", call)
"""


async def test_program_may_set_its_own_uid_and_gid_but_not_a_spare_one(sandbox, tmp_path):
    tmp_path.chmod(0o700)  # if jails run as a separate user, this maps the folder's owner to a spare id
    system = await mounting.pinned_system("3.11", tmp_path)
    command = Command(argv=("/usr/bin/python3", "-c", IDS), limits=mounting.limits(60, 1 << 30, 1), files={})
    async with sandbox.open(system.jail_spec([max(os.sched_getaffinity(0))])) as jail:
        report = await jail.run(command)
    assert report.clean, report.stderr
    assert report.stdout == (b"1000 1001\n" if sandbox.has_own_user else b"1000\n")


@pytest.mark.parametrize(
    "python",
    [runtime.VERSIONS[0], runtime.WITH_COMPILERS, pytest.param(runtime.WITH_LIBRARIES, marks=pytest.mark.long)],
)
async def test_pinned_system_has_every_program_of_the_packages_that_it_replaces(sandbox, tmp_path, python):
    programs = sorted({program for names in system_packages.provided(python).values() for program in names.split()})
    script = 'for program; do env -i PATH=/usr/bin "$program" --version >/dev/null || echo "$program"; done'
    system = await mounting.pinned_system(python, tmp_path)
    argv = ("/bin/sh", "-c", script, "sh", *programs, "absent")
    async with sandbox.open(system.jail_spec([max(os.sched_getaffinity(0))])) as jail:
        report = await jail.run(Command(argv=argv, limits=mounting.limits(120, 1 << 30, 1), files={}))
    assert ("readelf" in programs) == (python not in runtime.VERSIONS)
    assert report.stdout == b"absent\n", report.stderr


@pytest.mark.skipif(os.geteuid() != 0 or not os.path.exists("/dev/net/tun"), reason="it makes network devices")
def test_egress_reaches_only_public_hosts_and_allowed_ports(tmp_path):
    runtime.prefix("3.11"), conda.ensure("network")  # download these before leaving the real network
    script = Path(__file__).with_name("in_own_network.py")
    done = subprocess.run(["unshare", "--net", sys.executable, script, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [[], ["public", "mirror", "index on loopback"]]
