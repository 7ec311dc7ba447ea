"""Processes that outlive their command: they run only beside later commands, and within the episode's limits."""

import asyncio
import os
from pathlib import Path

import pytest

from fjudge.sandbox import cgroup_discovery
from fjudge.sandbox.spec import MIB
from fjudge.worker.cores import CorePool
from tests.support.stack import eventually, is_alive
from tests.support.workspaces import SETSID, make_jails, open_workspace

# Counts into a file and onto its stdout, which nobody reads once the command has ended.
COUNTER = "while :; do echo $((++n)) >>count; echo noise; done & until [ -s count ]; do :; done"
COUNTS_ON = "size=$(stat -c%s count); until [ $(stat -c%s count) -gt $((size + 100000)) ]; do sleep 0.01; done"
NAMES = "cat /proc/[0-9]*/comm"
KILLED = "your background processes were killed, because "


@pytest.fixture
async def jails(tmp_path, monkeypatch):
    made = await make_jails(tmp_path, monkeypatch, WORKSPACE_BACKGROUND_BYTES=100 * MIB)
    if not made.host.can_freeze:
        pytest.skip("this user has no cgroup freezer")
    return made


def hold(mib):
    """Return a command that leaves a process with this much memory."""
    program = f"import time; x = b'1' * ({mib} << 20); print(flush=True); time.sleep(999)"
    return f'read < <(python -c "{program}")'


async def test_background_process_runs_during_commands_and_at_no_other_time(jails):
    async with open_workspace(jails) as workspace:
        await workspace.bash(COUNTER)
        size = (workspace.work / "count").stat().st_size
        await workspace.call("write_file", path="note", content="x")
        assert (await workspace.call("read_file", path="note")).text == "x"
        await asyncio.sleep(0.2)
        assert (workspace.work / "count").stat().st_size == size
        assert await workspace.bash(COUNTS_ON) == "(exit 0)"
        pids = workspace.jail.pids()
    assert pids and not any(map(is_alive, pids))
    assert not list(jails.executor.sandbox.cgroup.freezer.glob(f"fjudge-{os.getpid()}-*"))


async def test_background_process_follows_its_episode_off_a_core_that_a_job_holds(jails, tmp_path):
    if len(jails.executor.pool) < 2:
        pytest.skip("this needs two cores")
    async with open_workspace(jails) as workspace:
        await workspace.bash(f"{SETSID} sleep 999 & sleep 999 &")
        for free in jails.settings.worker.executor.cores[:2]:
            others = CorePool(set(jails.settings.worker.executor.cores) - {free}, tmp_path / "locks")
            async with others.lease(len(others)):
                allowed = await workspace.bash("grep -h Cpus_allowed_list /proc/[0-9]*/status | sort -u | cut -f2")
            assert (allowed, len(workspace.jail.pids())) == (f"{free}\n\n(exit 0)", 2)


async def test_server_in_the_background_answers_later_commands(jails):
    async with open_workspace(jails) as workspace:
        await workspace.bash("echo hello >/dev/shm/page; cd /dev/shm; python -m http.server -b 127.0.0.1 8000 &")
        fetch = "import urllib.request as u; print(u.urlopen('http://127.0.0.1:8000/page').read())"
        for _ in range(2):
            assert await workspace.bash(f'until python -c "{fetch}" 2>&-; do :; done') == "b'hello\\n'\n\n(exit 0)"


async def test_time_limit_kills_the_whole_command_and_spares_earlier_background_processes(jails):
    async with open_workspace(jails) as workspace:
        await workspace.bash(COUNTER)
        text = await workspace.bash("yes >/dev/null & timeout 999 tail -f /dev/null", timeout=0.5)
        assert text == "(stopped at the time limit of 0.5 s)"
        assert not {"yes", "timeout", "tail"} & set((await workspace.bash(NAMES)).split())
        assert await workspace.bash(COUNTS_ON) == "(exit 0)"


async def test_background_processes_count_against_the_memory_and_process_limits(jails):
    async with open_workspace(jails, memory_bytes=128 * MIB) as workspace:
        await workspace.bash(f"sleep 999 & {hold(70)}")
        result = await workspace.call("bash", command="python -c 'x = b\"1\" * (70 << 20)' 2>&-; echo went on")
        assert result.text.endswith("went on\n\n(a process was killed at the memory limit of 128 MiB)\n(exit 0)")
        assert (result.is_error, result.metadata["limit"]) == (False, "memory")
        assert await workspace.bash("true") == "(exit 0)"
    async with open_workspace(jails) as workspace:
        spawn = "import _thread, time\ntry:\n while 1: _thread.start_new_thread(time.sleep, (999,))\nexcept: pass"
        await workspace.bash(f"ulimit -s 256; read < <(python -uc '{spawn}\nprint(); time.sleep(999)')")
        assert "Resource temporarily unavailable" in await workspace.bash("exec find . -exec true ';'")
        assert not (await workspace.call("list_files")).is_error
        await workspace.bash("kill -9 -1")
        assert await workspace.bash("/bin/echo free") == "free\n\n(exit 0)"


async def test_workspace_that_holds_the_most_loses_its_processes_when_all_hold_too_much(jails):
    async with open_workspace(jails) as large, open_workspace(jails) as small:
        assert await large.bash("head -c 70M /dev/zero >/dev/shm/file; sleep 999 &") == "(exit 0)"
        pids = large.jail.pids()
        assert await small.bash(hold(40)) == "(exit 0)"
        eventually(lambda: not any(map(is_alive, pids)))
        assert (await large.bash("ls /dev/shm")).startswith(f"({KILLED}the host cannot keep")
        assert "python" in await small.bash(NAMES)
        assert await large.bash(COUNTER) and await large.bash(COUNTS_ON) == "(exit 0)"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may list the runner's descriptors")
async def test_many_commands_beside_background_processes_leak_no_descriptors(jails):
    async with open_workspace(jails) as workspace:
        await workspace.bash("sleep 999 &")
        (runner,) = Path(f"/proc/{workspace.jail.pids()[0]}/stat").read_text().split()[3:4]
        counts = []
        for _ in range(20):
            await workspace.bash("true")
            await workspace.call("list_files")
            await workspace.jail.ready()
            counts.append(len(os.listdir(f"/proc/{runner}/fd")))
        assert max(counts) <= counts[0] + 2  # the last command's two pipes may not have been closed yet


async def test_cancelled_command_has_ended_by_the_time_that_its_core_is_released(jails):
    async with open_workspace(jails) as workspace:
        running = asyncio.create_task(workspace.bash(f"{SETSID} sleep 999 & touch started; sleep 999"))
        while not (workspace.work / "started").exists():
            await asyncio.sleep(0.01)
        pids = workspace.jail.pids()
        running.cancel()
        await asyncio.wait([running])
        assert pids and not any(map(is_alive, pids))


async def test_background_process_cannot_break_the_workspace(jails):
    """A failed workspace gives no reward at all, which an agent might prefer to 0."""
    async with open_workspace(jails) as workspace:
        refusals = "\n".join(f"nice_of({target})" for target in ("0, 1", "1, 1", "2, 0"))
        program = f"import ctypes\ndef nice_of(*who): print(ctypes.CDLL(None).setpriority(*who, 19))\n{refusals}"
        assert await workspace.bash(f"python -c '{program}'; nice nice") == "-1\n-1\n-1\n10\n\n(exit 0)"
        await workspace.bash(f"{SETSID} sh -c 'while :; do kill -STOP -1; done' & sleep 999", timeout=0.3)
        for _ in range(3):
            await workspace.bash("chmod 0 /work; sleep 999", timeout=0.1)
        assert not (await workspace.call("write_file", path="a", content="still here")).is_error
        assert await workspace.call("submit", path="a") == b"still here"


async def test_host_that_cannot_freeze_kills_background_processes_and_says_so(tmp_path, monkeypatch):
    def refuse():
        raise cgroup_discovery.Unavailable("withheld by the test")

    monkeypatch.setattr(cgroup_discovery, "find_parent", refuse)
    async with open_workspace(await make_jails(tmp_path, monkeypatch)) as workspace:
        assert await workspace.bash("sleep 999 &") == f"({KILLED}this host cannot keep them between calls)\n(exit 0)"
        assert workspace.jail.pids() == []
        assert await workspace.bash("true") == "(exit 0)"
