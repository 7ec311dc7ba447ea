"""A workspace's files are on the host's disk, within limits."""

import asyncio
import resource
import subprocess

import pytest

from fjudge.sandbox.spec import MIB
from fjudge_workspace import disk
from fjudge_workspace.host_limits import LOW_DISK_BYTES, has_room_for_episodes
from tests.support.stack import eventually
from tests.support.workspaces import SETSID, make_jails, open_workspace

STOPPED = "(stopped because its files passed the disk limit)"
HOST_IS_FULL = "(stopped because the host's disk is nearly full)"


@pytest.fixture
async def jails(tmp_path, monkeypatch):
    return await make_jails(tmp_path, monkeypatch, WORKSPACE_DISK_BYTES=8 * MIB)


@pytest.fixture
def small_disk(tmp_path):
    """Yield a folder on a file system that is 32 MiB away from running low."""
    folder = tmp_path / "small"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={LOW_DISK_BYTES + 32 * MIB}", "none", folder]).returncode:
        pytest.skip("this user cannot mount a file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


async def test_files_take_no_memory_and_go_with_their_episode(tmp_path, monkeypatch):
    jails = await make_jails(tmp_path, monkeypatch)
    kept = tmp_path / "kept"
    kept.write_text("not the agent's")
    async with open_workspace(jails, memory_bytes=48 * MIB) as workspace:
        write = "for at in /work /tmp; do dd if=/dev/zero of=$at/big bs=1M count=32 conv=fsync status=none; done"
        assert await workspace.bash(write) == "(exit 0)"
        assert (workspace.work / "big").stat().st_size == 32 * MIB
        deep = "import os\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')"
        assert await workspace.bash(f'ln -s {tmp_path} out; python -c "{deep}"; chmod 0 d') == "(exit 0)"
    assert (list(jails.disk_folder.iterdir()), kept.read_text()) == ([], "not the agent's")


async def test_files_of_a_killed_worker_are_removed_by_the_next(jails, tmp_path, monkeypatch):
    (jails.disk_folder / "old/work").mkdir(parents=True)
    await make_jails(tmp_path, monkeypatch)
    assert list(jails.disk_folder.iterdir()) == []


@pytest.mark.parametrize("folder", ["/work", "/tmp"])
async def test_command_is_stopped_at_the_limit_and_deleting_makes_room(jails, folder):
    async with open_workspace(jails) as workspace:
        await workspace.call("write_file", path="mine", content="solution")
        fill = f"cd {folder}; mkdir big; for n in 1 2 3; do head -c 3M /dev/zero >big/$n; done; chmod 0 big; sleep 999"
        result = await workspace.call("bash", command=f"{SETSID} sleep 999 & {fill}")
        assert result.text.endswith(STOPPED) and "over its limit of 8 MiB" in result.text
        assert (result.is_error, result.metadata["limit"], workspace.jail.frozen_bytes) == (True, "disk", None)
        assert "File size limit exceeded" in await workspace.bash("truncate -s 5M more; true")
        assert await workspace.call("submit", path="mine") == b"solution"
        assert await workspace.bash(f"chmod 700 {folder}/big; rm {folder}/big/1; echo better >mine") == "(exit 0)"
        assert await workspace.bash("truncate -s 5M more; cat mine") == "better\n\n(exit 0)"


async def test_space_cannot_be_reserved_without_writing_it(jails):
    program = """import fcntl, os, struct
file = os.open('a', os.O_RDWR | os.O_CREAT)
try: fcntl.ioctl(file, 0x4030582A, struct.pack('hhqqiI4i', 0, 0, 0, 64 << 20, *[0] * 6))  # FS_IOC_RESVSP64
except OSError as error: print(error.strerror)
import ctypes; print(ctypes.CDLL(None).fallocate(file, 1, ctypes.c_long(0), ctypes.c_long(64 << 20)))
os.posix_fallocate(file, 0, 1 << 20)"""
    async with open_workspace(jails) as workspace:
        assert await workspace.bash(f'python -c "{program}" && cp a b') == "Operation not supported\n-1\n\n(exit 0)"
        assert (workspace.work / "a").stat().st_blocks * 512 < 2 * MIB


async def test_empty_files_cannot_pile_up_and_the_agent_can_still_submit(jails, monkeypatch):
    monkeypatch.setattr(disk, "MAX_FILES", 100)
    async with open_workspace(jails) as workspace:
        assert (await workspace.bash("echo solution >mine; touch a{1..110}; sleep 999")).endswith(STOPPED)
        await workspace.bash("touch b{1..110}")
        assert "only read files and submit" in await workspace.bash("true")
        assert (await workspace.call("write_file", path="mine", content="x")).is_error
        assert await workspace.call("submit", path="mine") == b"solution\n"


def hiding(count, keep):
    """Return a command that leaves a process with this many deleted files of 7 MiB. `keep` says how it holds each."""
    program = f"""import os, socket, tempfile, time
kept, pair = [], socket.socketpair()
for _ in range({count}):
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(bytes(7 << 20))
        kept.append({keep})
    time.sleep(0.01)
time.sleep(999)"""
    return f'{SETSID} python -c "{program}" & wait'


async def test_deleted_files_count_while_they_are_open(jails):
    async with open_workspace(jails) as workspace:
        text = await workspace.bash(hiding(2, "os.dup(file.fileno())"))
        assert text.endswith(f"were killed, because your files were over the disk limit)\n{STOPPED}")


async def test_files_that_cannot_be_measured_do_not_fill_the_hosts_disk(small_disk, monkeypatch):
    jails = await make_jails(small_disk, monkeypatch)
    async with open_workspace(jails) as workspace:
        text = await workspace.bash(hiding(50, "socket.send_fds(pair[0], [b'x'], [file.fileno()])"))
        assert text.endswith(HOST_IS_FULL)
        await workspace.jail.ready()
        eventually(lambda: workspace.shell.commands.guard.disk.free_bytes() > LOW_DISK_BYTES)


async def test_agent_that_fills_the_host_gets_no_error_and_stops_no_other_episode(small_disk, monkeypatch):
    jails = await make_jails(small_disk, monkeypatch)
    assert not has_room_for_episodes(small_disk)
    async with open_workspace(jails) as writer, open_workspace(jails) as bystander:
        waiting = asyncio.create_task(bystander.bash("until [ -e go ]; do sleep 0.05; done"))
        assert (await writer.bash("head -c 40M /dev/zero >big; sleep 999")).endswith(HOST_IS_FULL)
        (bystander.work / "go").touch()
        assert (await waiting).endswith("small files)\n(exit 0)")
        await bystander.call("write_file", path="mine", content="solution")
        assert await bystander.call("submit", path="mine") == b"solution"
        assert await writer.bash("rm big") == "(exit 0)"


async def test_limit_of_open_files_is_never_above_the_workers_own(jails, monkeypatch):
    async with open_workspace(jails) as workspace:
        monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, 1024))
        assert await workspace.bash("ulimit -Hn") == "1024\n\n(exit 0)"
