"""Starts a gateway from its FJUDGE_* settings, and stops it on SIGTERM or SIGINT."""

import asyncio
import gc
import signal
import ssl
import sys
from collections.abc import Awaitable, Callable, Coroutine

import asyncpg
from aiohttp import web

from fjudge.errors import HostError, TransientError
from fjudge.logs import describe, log
from fjudge.settings import lift_open_file_limit, tls_context
from fjudge.store import Store
from fjudge_gateway.auth import tokens
from fjudge_gateway.db import database, schema
from fjudge_gateway.gateway import Gateway
from fjudge_gateway.http.app import make_app
from fjudge_gateway.settings import GatewaySettings
from fjudge_gateway.streaming import scratch

_START_TIMEOUT_S = 120


async def serve() -> None:
    """Prepare the database and the store, and then serve requests until a signal stops the gateway."""
    settings = GatewaySettings.from_environment()
    lift_open_file_limit()  # each waiting client holds a connection
    scratch.remove_abandoned()
    store = Store(settings.store_url, settings.ca_file)
    await _retry_until_reachable("database", lambda: schema.migrate(settings.database_url))
    await _retry_until_reachable("store", store.create_buckets)
    pool = await _retry_until_reachable("database", lambda: database.connect(settings.database_url))
    scheduler_pool = await _retry_until_reachable("database", lambda: database.connect_scheduler(settings.database_url))
    try:
        identity = await _retry_until_reachable("database", lambda: schema.identity(pool))
        await _retry_until_reachable("store", lambda: store.claim(identity))
        if admin_token := settings.admin_token:
            await _retry_until_reachable("database", lambda: tokens.install_admin(pool, admin_token))
        await _serve_until_stopped(Gateway(settings, pool, scheduler_pool, store))
    finally:
        pool.terminate()
        scheduler_pool.terminate()


async def _serve_until_stopped(gateway: Gateway) -> None:
    """Serve HTTP and run the background loops until SIGTERM or SIGINT. A loop that fails stops the gateway."""
    settings = gateway.settings
    stopping = asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, stopping.set)
    runner = web.AppRunner(make_app(gateway), access_log=None, shutdown_timeout=5, auto_decompress=False)
    await runner.setup()
    _reduce_event_loop_pauses()
    await _listen(runner, settings.host, settings.port, None)
    if tls := settings.tls:
        await _listen(runner, tls.host, tls.port, tls_context(tls.certificate_file, tls.key_file))
    async with asyncio.TaskGroup() as group:
        background_tasks = [group.create_task(loop()) for loop in _background_loops(gateway)]
        log.info("gateway started", host=settings.host, port=settings.port)
        await stopping.wait()
        gateway.changes.close()
        await runner.cleanup()
        for task in background_tasks:
            task.cancel()
    log.info("gateway stopped")


def _background_loops(gateway: Gateway) -> list[Callable[[], Coroutine[None, None, None]]]:
    """Return the functions that run for as long as the gateway does."""
    loops: list[Callable[[], Coroutine[None, None, None]]] = [
        gateway.scheduler.run,
        gateway.scheduler.link.run,
        gateway.changes.listen,
        gateway.webhook_sender.run,
        gateway.garbage_collector.run,
        gateway.problem_checker.run,
        gateway.self_hosted_entries.close_expired,
        gateway.run_lifecycle.end_expired,
        gateway.episode_timeouts.run,
        gateway.episode_driver.link.run,
    ]
    if gateway.settings.has_metrics_port:
        loops.append(gateway.health.run)
    return loops


def _reduce_event_loop_pauses() -> None:
    gc.freeze()  # otherwise every full garbage collection walks all the objects that imports created
    # Long polls end in bunches, and are repeated. That must start no collection, which would walk every waiting one.
    gc.set_threshold(30_000)
    # While another thread computes, the event loop waits this long for the interpreter lock each time it wakes.
    sys.setswitchinterval(0.001)


async def _listen(runner: web.AppRunner, host: str, port: int, tls: ssl.SSLContext | None) -> None:
    try:
        await web.TCPSite(runner, host, port, backlog=1024, ssl_context=tls).start()
    except OSError as error:
        raise HostError(f"cannot listen on {host}:{port}: {error.strerror}") from error


async def _retry_until_reachable[T](service: str, call: Callable[[], Awaitable[T]]) -> T:
    """Return the result of `call`, retrying while `service` is unreachable. A wrong setting fails at once."""
    deadline = asyncio.get_running_loop().time() + _START_TIMEOUT_S
    while True:
        try:
            return await call()
        except (asyncpg.InvalidAuthorizationSpecificationError, asyncpg.InvalidCatalogNameError, ValueError) as error:
            raise HostError(f"cannot use the {service}: {error}") from error
        except (*database.UNAVAILABLE, TransientError) as error:
            if asyncio.get_running_loop().time() > deadline:
                raise HostError(f"cannot reach the {service}: {describe(error)}") from error
            log.warning(f"waiting for the {service}", cause=describe(error))
            await asyncio.sleep(1)
