"""Measure what the largest requests cost a gateway: `./run exec python -m benchmarks.largest [NAME...]`."""

import contextlib
import http.client
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import click
import httpx

from benchmarks.cpu import process_cpu_s
from benchmarks.scale.control_plane import THIS_CHECKOUT
from tests.support.largest import REQUESTS
from tests.support.largest.site import Site
from tests.support.memory import peak_memory_growth
from tests.support.stack import FJUDGE, ExtraService, Stack, clean_env, eventually, free_port


def _probe(port: int, token: str, gateway_pid: int, pipe: Connection) -> None:
    """Make small requests until a message arrives on the pipe. Then send back how badly they were delayed.

    The reply is the longest time that a request took, and the most CPU time that the gateway used during one.
    This runs in a process of its own, so that the benchmark's own work cannot delay it.
    """
    connection = http.client.HTTPConnection("127.0.0.1", port)
    max_wait_s = max_cpu_s = 0.0
    pipe.send("ready")
    while not pipe.poll(0.005):
        started = time.perf_counter()
        cpu_before = process_cpu_s(gateway_pid)
        connection.request("GET", "/api/v1/team", headers={"Authorization": f"Bearer {token}"})
        connection.getresponse().read()
        max_wait_s = max(max_wait_s, time.perf_counter() - started)
        max_cpu_s = max(max_cpu_s, process_cpu_s(gateway_pid) - cpu_before)
    pipe.send((max_wait_s, max_cpu_s))


@contextlib.contextmanager
def _new_gateway(stack: Stack, checkout: Path) -> Iterator[tuple[int, httpx.Client]]:
    """Start a gateway from a checkout's code, on the stack's servers. Yield its process id and a client for it."""
    env = clean_env(**stack.settings("gateway") | {"FJUDGE_PORT": str(free_port())})
    checkout = checkout.resolve()
    # The CLI imports from the workers' packages too, so every package must come from the same checkout.
    source_folders = [checkout / "lib", checkout / "cli", *sorted(checkout.glob("services/*/"))]
    env["PYTHONPATH"] = os.pathsep.join(map(str, source_folders))
    with (
        ExtraService([*FJUDGE, "serve", "gateway"], env, stack.data / "logs/measured.log") as gateway,
        httpx.Client(base_url=gateway.url, timeout=300, trust_env=False) as client,
    ):

        def is_ready() -> bool:
            if gateway.process.poll() is not None:
                raise click.ClickException(f"the gateway of {checkout} exited. Its log ends:\n{gateway.log()[-1000:]}")
            with contextlib.suppress(httpx.TransportError):
                return client.get("/readyz").is_success
            return False

        eventually(is_ready)
        yield gateway.process.pid, client


def _measure(stack: Stack, checkout: Path, request: Callable[[httpx.Client], None]) -> str:
    """Make one request to a new gateway, and return the figures for its row of the report."""
    with _new_gateway(stack, checkout) as (pid, client):
        pipe, probe_pipe = multiprocessing.Pipe()
        arguments = (client.base_url.port, stack.token, pid, probe_pipe)
        probe = multiprocessing.get_context("fork").Process(target=_probe, args=arguments, daemon=True)
        probe.start()
        pipe.recv()
        remark = ""

        def send_request() -> None:
            nonlocal remark
            try:
                request(client)
            except AssertionError as error:  # another checkout may respond differently
                remark = f" (unexpected response: {str(error)[:200]})"

        started = time.perf_counter()
        growth = peak_memory_growth(pid, send_request)
        total_s = time.perf_counter() - started
        pipe.send("stop")
        wait_s, cpu_s = pipe.recv()
        probe.join()
    return f"{growth / 1e6:5.0f} MB {wait_s * 1000:6.0f} ms {cpu_s * 1000:6.0f} ms {total_s:6.1f} s{remark}"


def _is_idle(stack: Stack) -> bool:
    """Return whether no job is running. Open episodes do not count, although their queue lists them as running."""
    return not any(queue.running for queue in stack.admin.queues() if queue.queue != "workspace")


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(REQUESTS)))
@click.option(
    "--other",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Also measure this checkout's gateway. It must use the same database schema.",
)
def main(names: tuple[str, ...], other: Path | None) -> None:
    checkouts = {"this": THIS_CHECKOUT}
    if other:
        checkouts["other"] = other
    click.echo("added memory; longest wait of another request; most gateway CPU time during such a wait; total time")
    with tempfile.TemporaryDirectory(prefix="fjudge-largest-") as folder:
        Path(folder).chmod(0o755)
        with Stack(Path(folder, "data")) as stack:
            site = Site(stack, Path(folder))
            for name in names or REQUESTS:
                for label, checkout in checkouts.items():
                    request = REQUESTS[name](site)
                    eventually(lambda: _is_idle(stack))
                    click.echo(f"{name:30} {label:6}{_measure(stack, checkout, request)}")


if __name__ == "__main__":
    main()
