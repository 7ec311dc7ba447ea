"""Starts a workspace worker. Its store user can read only public files and environments."""

import asyncio
import signal

from fjudge import api
from fjudge.errors import HostError
from fjudge.logs import describe, log
from fjudge.settings import lift_open_file_limit
from fjudge.worker import work_folder
from fjudge.workspaces.messages import QUEUE, WorkspaceLayout
from fjudge_workspace.jails import Jails
from fjudge_workspace.manager import WorkspaceManager
from fjudge_workspace.settings import WorkspaceSettings

_EMPTY_LAYOUT = WorkspaceLayout(folder="/task", files={}, memory_bytes=1 << 30)
_NO_NETWORK = "no network for workspaces"
_KINDS: tuple[api.NetworkAccess, ...] = ("allowlist", "open")


async def serve() -> None:
    """Serve episodes until stopped. The first SIGTERM or SIGINT drains the worker, and a second ends its episodes."""
    settings = WorkspaceSettings.read()
    lift_open_file_limit()
    with work_folder.claim(settings.worker.work_root, QUEUE) as folder:
        jails = await Jails.create(settings, folder)
        executor = jails.executor
        await executor.sandbox.self_test()
        async with jails.open(_EMPTY_LAYOUT, network="none", gpu=False):  # a host that cannot must fail now
            pass
        networks = await available_networks(jails)
        lacking = [f"no {kind} network for workspaces" for kind in _KINDS if kind not in networks]
        limitations = (*executor.sandbox.limitations, *([_NO_NETWORK] if networks == ("none",) else lacking))
        manager = WorkspaceManager(jails, limitations, networks)
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signal_number, manager.stop)
        await manager.run()


async def available_networks(jails: Jails) -> tuple[api.NetworkAccess, ...]:
    """Return the kinds of network that the operator permits, and with which a jail opens on this host."""
    return ("none", *[kind for kind in _KINDS if jails.settings.allows_network and await _can_give(jails, kind)])


async def _can_give(jails: Jails, kind: api.NetworkAccess) -> bool:
    try:
        async with jails.open(_EMPTY_LAYOUT, network=kind, gpu=False):
            return True
    except HostError as error:
        log.warning("workspaces cannot have this network", network=kind, cause=describe(error))
        return False
