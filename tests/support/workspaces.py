"""Opens real workspaces in the test's own process, with no broker or store."""

import contextlib

import msgspec

from fjudge.workspaces.messages import ToolRequest, WorkspaceLayout
from fjudge_workspace.jails import Jails
from fjudge_workspace.settings import WorkspaceSettings

# Starts a command in a session of its own, which the time limit of its parent does not end.
SETSID = "python -c 'import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])'"
_UNUSED_SERVERS = {"BROKER_URL": "amqp://127.0.0.1:1", "STORE_URL": "http://user:secret@127.0.0.1:1"}


class Workspace:
    def __init__(self, shell):
        self.shell = shell
        self.jail = shell.commands.jail
        self.work = shell.commands.guard.disk.folders["/work"]  # on the host

    async def call(self, tool, **arguments):
        encoded = msgspec.Raw(msgspec.json.encode(arguments))
        request = ToolRequest(episode="e", number=1, tool=tool, input=encoded, max_submitted_bytes=1000)
        return await self.shell.run_tool(request)

    async def bash(self, command, **options):
        return (await self.call("bash", command=command, **options)).text


async def make_jails(folder, monkeypatch, **settings):
    """Return a worker's `Jails`, with these FJUDGE_ settings and with core locks of its own."""
    for name, value in (_UNUSED_SERVERS | {"CORE_LOCKS": folder / "locks", "GPUS": "none"} | settings).items():
        monkeypatch.setenv(f"FJUDGE_{name}", str(value))
    (folder / "scratch").mkdir(exist_ok=True)
    return await Jails.create(WorkspaceSettings.read(), folder)


@contextlib.asynccontextmanager
async def open_workspace(jails, memory_bytes=1 << 30, network="none"):
    layout = WorkspaceLayout(folder="/task", files={}, memory_bytes=memory_bytes)
    async with jails.open(layout, network, gpu=False) as shell:
        yield Workspace(shell)
