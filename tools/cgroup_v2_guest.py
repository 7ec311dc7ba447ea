"""The guest's side of test_cgroup_v2.py: arranges cgroups as real hosts do, and tests the sandbox in each layout."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from msgspec import Struct

from fjudge.programs import conda
from fjudge.sandbox import EVALUATOR, Command, Limits, Sandbox, cgroup_discovery, cgroups

CGROUP_ROOT = Path("/sys/fs/cgroup")
BUSYBOX = "/run/busybox"  # this path exists only in the guest
IDLE_COMMAND = ["sleep", "infinity"]
USER = 1234
USER_SLICE = f"user.slice/user-{USER}.slice"
USER_MANAGER = f"{USER_SLICE}/user@{USER}.service"


class Layout(Struct, frozen=True, kw_only=True):
    """One way in which a host arranges its cgroups around the judge. Paths are relative to the root cgroup."""

    user: int
    start: str  # the cgroup in which the process starts
    parent: str | None  # where the sandbox must create its cgroups, as the process sees the tree; None if it cannot
    delegated: str | None = None  # the user owns this cgroup and those below it
    shared: bool = False  # another process is in the start cgroup
    forks: bool = False  # one more process appears while the sandbox is emptying that cgroup
    container: bool = False  # the process has a cgroup namespace whose root is the start cgroup
    run_tests: bool = False  # run the sandbox's tests as well as `fjudge doctor`


LAYOUTS = {
    # This layout comes first, because it needs a root cgroup with no controllers enabled yet.
    "root without systemd": Layout(user=0, start=".", parent="."),
    "root shell under systemd": Layout(
        user=0,
        start="user.slice/user-0.slice/session-1.scope",
        parent="user.slice/user-0.slice",
        shared=True,
        run_tests=True,
    ),
    "root in a container": Layout(user=0, start="system.slice/a.scope", parent=".", shared=True, container=True),
    "root in a busy container": Layout(
        user=0, start="system.slice/b.scope", parent=".", shared=True, forks=True, container=True
    ),
    "user alone in a delegated scope": Layout(
        user=USER,
        start=f"{USER_MANAGER}/app.slice/run.scope",
        parent=f"{USER_MANAGER}/app.slice/run.scope",
        delegated=USER_MANAGER,
        run_tests=True,
    ),
    "user in a desktop's terminal": Layout(
        user=USER,
        start=f"{USER_MANAGER}/app.slice/terminal.scope",
        parent=f"{USER_MANAGER}/app.slice",
        delegated=USER_MANAGER,
        shared=True,
    ),
    "user sharing a delegated service": Layout(
        user=USER,
        start="system.slice/judge.service",
        parent="system.slice/judge.service",
        delegated="system.slice/judge.service",
        shared=True,
    ),
    "user without delegation": Layout(user=USER, start=f"{USER_SLICE}/session-2.scope", parent=None, shared=True),
}


def require(condition: object, message: str) -> None:
    if not condition:
        sys.exit(f"error: {message}")


# ---- The driver, which runs as root and starts each check in its layout ----


def check_guest_setup() -> None:
    """Print the guest's kernel, cgroup mounts and swap. Exit unless they are what the checks need."""
    swaps = Path("/proc/swaps").read_text().splitlines()[1:]
    mounts = [line for line in Path("/proc/mounts").read_text().splitlines() if line.split()[2].startswith("cgroup")]
    print(f"Linux {os.uname().release}", *mounts, sep="\n")
    for line in swaps:
        print("swap:", *line.split())
    require(swaps, "the guest has no swap")
    require(len(mounts) == 1 and "nsdelegate" in mounts[0], "the guest must mount only cgroup v2, with nsdelegate")


def run_all(pytest_arguments: list[str]) -> None:
    """Run every check in every layout and print a summary. Exit with status 1 if any check failed."""
    check_guest_setup()
    results = {}
    for name, layout in LAYOUTS.items():
        checks = ["tests", "doctor"] if layout.run_tests else ["doctor"]
        for check in checks:
            print(f"\n#### {name}: {check}")
            started = time.monotonic()
            with cgroup_tree(layout):
                command = [sys.executable, "-u", __file__, check, name, *pytest_arguments]
                passed = start_in(layout, command).wait() == 0
            results[f"{name}: {check} ({time.monotonic() - started:.0f} s)"] = passed
    results["crashes stay in the jail"] = crashes_stay_in_the_jail()
    print()
    for name, passed in results.items():
        print(f"{'ok' if passed else 'FAILED':7}{name}")
    sys.exit(0 if all(results.values()) else 1)


def crashes_stay_in_the_jail() -> bool:
    """Return whether the host's core dump handler sees a crash outside the jail, and misses one inside it.

    This installs a real handler for the whole system, which is safe only on a disposable machine.
    """
    Path("/proc/sys/kernel/core_pipe_limit").write_text("9")  # makes a crashed process wait for its handler
    Path("/proc/sys/kernel/core_pattern").write_text(f"|{BUSYBOX} touch /run/crash-%s")
    crash = ("sh", "-c", 'ulimit -c 0; kill -"$0" $$')
    subprocess.run([BUSYBOX, *crash, "SEGV"])
    with tempfile.TemporaryDirectory() as scratch:
        limits = Limits(cpu_ms=60_000, wall_ms=60_000, memory_bytes=64 << 20)
        command = Command(argv=("busybox", *crash, "ABRT"), limits=limits, files={"busybox": Path(BUSYBOX)})
        report = asyncio.run(Sandbox(Path(scratch)).run(EVALUATOR, command, [0]))
    handled = [int(path.name.removeprefix("crash-")) for path in Path("/run").glob("crash-*")]
    print(f"\n#### the jailed program ended by signal {report.signal}; the core handler saw {handled}")
    return (report.signal, handled) == (signal.SIGABRT, [signal.SIGSEGV])


@contextlib.contextmanager
def cgroup_tree(layout: Layout) -> Iterator[None]:
    """Create a layout's cgroups. Afterwards, kill the processes in its start cgroup and remove that cgroup."""
    folder = CGROUP_ROOT
    for part in Path(layout.start).parts:
        (folder / "cgroup.subtree_control").write_text("+memory +pids")
        folder /= part
        folder.mkdir(exist_ok=True)
        if layout.delegated and folder.is_relative_to(CGROUP_ROOT / layout.delegated):
            for name in (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
                os.chown(folder / name, layout.user, layout.user)
    if layout.user:
        let_users_read_project()
    neighbour = start_in(layout, IDLE_COMMAND) if layout.shared else None
    try:
        yield
    finally:
        if folder != CGROUP_ROOT:
            (folder / "cgroup.kill").write_text("1")
            while "populated 1" in (folder / "cgroup.events").read_text():
                time.sleep(0.05)
            for cgroup, _, _ in folder.walk(top_down=False):
                cgroup.rmdir()
        if neighbour:
            neighbour.wait()


def let_users_read_project() -> None:
    """Let every user reach the cache and the checkout, which may be in a private home folder.

    The change is written to the guest's overlay, so the host's files are not affected.
    """
    for path in (conda.cache_home(), Path.cwd()):
        for folder in (path, *path.parents):
            folder.chmod(folder.stat().st_mode | 0o005)


def start_in(layout: Layout, command: list[str]) -> subprocess.Popen[bytes]:
    """Start a command in the layout's start cgroup, as the layout's user."""
    home = Path(f"/run/home-{layout.user}")
    home.mkdir(exist_ok=True)
    os.chown(home, layout.user, layout.user)

    def enter() -> None:
        (CGROUP_ROOT / layout.start / "cgroup.procs").write_text("0")
        os.setgid(layout.user)
        os.setuid(layout.user)

    if layout.container:
        remount = f'umount {CGROUP_ROOT} && mount -t cgroup2 cgroup2 {CGROUP_ROOT} && exec "$@"'
        command = ["unshare", "--cgroup", "--mount", BUSYBOX, "sh", "-c", remount, "sh", *command]
    environment = os.environ | {"HOME": str(home), "TMPDIR": str(home)}
    return subprocess.Popen(command, preexec_fn=enter, env=environment, stdin=subprocess.DEVNULL)


# ---- The checks, which run inside a layout ----


class CgroupRecorder:
    """A pytest plugin that records which cgroups the tests used and which tests were skipped.

    Tests that need a cgroup are skipped if the sandbox finds none. In the guest, that must count as a failure.
    """

    def __init__(self) -> None:
        self.used: set[cgroups.Cgroup] = set()
        self.skipped: list[str] = []

    def pytest_runtest_call(self, item: pytest.Function) -> None:
        if cgroup := getattr(item.funcargs.get("sandbox"), "cgroup", None):
            self.used.add(cgroup)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.skipped:
            self.skipped.append(report.nodeid)


def expected_parent(layout: Layout) -> cgroups.Cgroup | None:
    if layout.parent is None:
        return None
    folder = CGROUP_ROOT / layout.parent
    return cgroups.Cgroup(2, folder, folder, folder)  # on v2, all controllers share one folder


def check_tests(layout: Layout, pytest_arguments: list[str]) -> None:
    """Run the sandbox's tests. Check that all pass, none is skipped, and they use the expected cgroup."""
    recorder = CgroupRecorder()
    options = [
        "-q",
        "--color=no",
        "-p",
        "no:cacheprovider",
        "-o",
        "testpaths=tests/sandbox tests/episodes/test_background.py",
    ]
    options += ["-k", "not off_a_core and not leak_no_descriptors"]  # these need two cores, and root
    # Importing the other installed plugins takes long under emulation.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    options += ["-p", "pytest_asyncio.plugin", "-p", "pytest_timeout"]
    options += ["-p", "xdist.plugin", "-n", "0"]  # run in this process, so that the recorder sees the tests
    require(pytest.main([*options, *pytest_arguments], plugins=[recorder]) == 0, "pytest failed")
    require(not recorder.skipped, f"{len(recorder.skipped)} tests were skipped")
    require(recorder.used == {expected_parent(layout)}, f"the tests used {recorder.used or 'no cgroup'}")


def fork_before_the_first_move() -> None:
    """Arrange for a new process to start just before this one first moves a process between cgroups."""
    started: list[subprocess.Popen[bytes]] = []

    def on_event(event: str, details: tuple[object, ...]) -> None:
        if event == "open" and str(details[0]).endswith("cgroup.procs") and details[1] == "w" and not started:
            started.append(subprocess.Popen(IDLE_COMMAND))

    sys.addaudithook(on_event)


def check_doctor(layout: Layout) -> None:
    """Check that cgroup discovery finds the expected parent, and that `fjudge doctor` then agrees.

    The doctor runs discovery after its parent process has, as the workers do under `fjudge up`.
    """
    if layout.forks:
        fork_before_the_first_move()
    try:
        parent = cgroup_discovery.find_parent()
    except cgroup_discovery.Unavailable as cause:
        print(f"no cgroup: {cause}")
        parent = None
    require(parent == expected_parent(layout), f"found {parent} instead of {expected_parent(layout)}")
    if parent:
        require(cgroup_discovery.find_parent() == parent, "a second discovery found a different cgroup")

    cgroup_before = Path("/proc/self/cgroup").read_text()
    doctor = subprocess.run(["fjudge", "doctor", "--json"], stdout=subprocess.PIPE, text=True)
    require(doctor.returncode == 0, f"`fjudge doctor` failed: {doctor.stdout}")
    findings = json.loads(doctor.stdout)
    lines = [f"{finding['status']}: {finding['what']}" for finding in findings if "cgroup" in finding["what"]]
    print(*lines, sep="\n")
    expected = "ok: memory and process limits: cgroup v2" if parent else "limited: no cgroup"
    require(len(lines) == 1 and lines[0].startswith(expected), f"`fjudge doctor` should say '{expected}'")
    cgroup_after = Path("/proc/self/cgroup").read_text()
    require(cgroup_after == cgroup_before, "`fjudge doctor` moved its parent process to another cgroup")
    require(not list(CGROUP_ROOT.glob("**/fjudge-*-*")), "the cgroup of an execution was left behind")


if __name__ == "__main__":
    require(
        Path(BUSYBOX).exists(), "this script rearranges cgroups, so it runs only in the guest; run test_cgroup_v2.py"
    )
    match sys.argv[1:]:
        case ["all", *arguments]:
            run_all(arguments)
        case ["tests", name, *arguments]:
            check_tests(LAYOUTS[name], arguments)
        case ["doctor", name, *_]:
            check_doctor(LAYOUTS[name])
        case _:
            sys.exit(__doc__)
