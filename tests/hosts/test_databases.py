"""PostgreSQL behind a real PgBouncer, and the connection URLs that hosted databases provide."""

import asyncio
import os
import shutil
import subprocess
from urllib.parse import urlsplit

import pytest

from fjudge.client import Client
from fjudge.errors import HostError
from fjudge_cli.stack.network import listen_error
from fjudge_gateway.db import database, schema, sessions
from fjudge_gateway.db.changes import Changes
from tests.support.problems import ADDER, SUM, fresh
from tests.support.stack import clean_env, eventually, free_port, stop_process

POOLS = ("session", "transaction", "statement")  # each pool is named after its pool_mode


@pytest.fixture(scope="module")
def direct_url(stack):
    return stack.settings("gateway")["FJUDGE_DATABASE_URL"]


@pytest.fixture(scope="module")
def pool_url(direct_url, tmp_path_factory):
    """Start PgBouncer, and yield a function that returns the URL of the named pool."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("pgbouncer is not installed")
    server, port, folder = urlsplit(direct_url), free_port(), tmp_path_factory.mktemp("pgbouncer")
    (folder / "users").write_text(f'"{server.username}" "{server.password}"\n')
    lines = [
        "[databases]",
        *(f"{name} = host=127.0.0.1 port={server.port} dbname=fjudge pool_mode={name}" for name in POOLS),
        *("[pgbouncer]", "listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir ="),
        *("auth_type = scram-sha-256", f"auth_file = {folder / 'users'}"),
    ]
    (folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
    user = ["--user", "nobody"] if os.geteuid() == 0 else []
    with subprocess.Popen([program, "--quiet", *user, folder / "pgbouncer.ini"]) as process:
        try:
            eventually(lambda: listen_error("127.0.0.1", port) or process.poll() is not None)
            yield lambda pool: direct_url.replace(f":{server.port}/fjudge", f":{port}/{pool}")
        finally:
            stop_process(process)


def test_gateway_and_backup_work_through_a_session_pool_with_libpq_parameters(stack, pool_url, tmp_path):
    url = f"{pool_url('session')}&channel_binding=prefer&connect_timeout=20"
    with stack.extra("gateway", FJUDGE_DATABASE_URL=url) as gateway:
        eventually(lambda: "gateway started" in gateway.log() or gateway.process.poll())
        assert "gateway started" in gateway.log()
        with Client(gateway.url, stack.new_token()) as agent:
            assert agent.wait(agent.submit(SUM, fresh(ADDER)).id).score == 100
        stop_process(gateway.process)
    env = clean_env(**stack.settings("gateway") | {"FJUDGE_DATABASE_URL": url})
    assert "saved the database" in stack.cli("backup", tmp_path / "backup", env=env).stdout


async def test_settings_and_notifications_pass_through_a_session_pool(pool_url):
    url = f"{pool_url('session')}&channel_binding=disable"
    changes = Changes(url)
    changed_ids = []
    changes.subscribe(changed_ids.append)
    listening = asyncio.create_task(changes.listen())
    async with await database.connect(url) as pool, asyncio.timeout(60):
        for _ in range(3):  # a connection keeps its settings from one use to the next
            assert await pool.fetchval("SHOW idle_in_transaction_session_timeout") == "30s"
        while "nobodys" not in changed_ids:
            await pool.execute(f"NOTIFY {database.CHANGES}, 'nobodys'")
            await asyncio.sleep(0.05)
    listening.cancel()
    await asyncio.wait([listening])


@pytest.mark.parametrize("command", ["serve gateway", "backup"])
def test_transaction_pool_is_refused_with_the_remedy(stack, pool_url, tmp_path, command):
    settings = {"FJUDGE_DATABASE_URL": pool_url("transaction"), "FJUDGE_PORT": str(free_port())}
    arguments = ["backup", tmp_path / "backup"] if command == "backup" else command.split()
    done = stack.cli(*arguments, env=clean_env(**stack.settings("gateway") | settings))
    assert done.returncode == 1
    assert "pooler in transaction" in done.stderr and "pool_mode = session" in done.stderr


@pytest.mark.parametrize("pool", POOLS)
async def test_pool_mode_is_detected_while_other_clients_use_the_pool(pool_url, pool):
    async def keep_busy():
        session = await sessions.connect(pool_url(pool))
        try:
            while True:
                await session.execute("SELECT pg_sleep(random() / 500)")
        finally:
            session.terminate()

    others = [asyncio.create_task(keep_busy()) for _ in range(3)]
    outcomes = [(await asyncio.gather(sessions.check(pool_url(pool)), return_exceptions=True))[0] for _ in range(5)]
    for task in others:
        task.cancel()
    await asyncio.wait(others)
    assert ["pooler" in str(outcome) or outcome for outcome in outcomes] == [None if pool == "session" else True] * 5


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("/session", "/other", "no such database"), ("@", "x@", "authentication failed"), ("?", "?jit=on&", "jit")],
)
async def test_poolers_refusal_is_not_taken_for_an_outage(pool_url, old, new, cause):
    with pytest.raises(HostError, match=cause):
        await schema.migrate(pool_url("session").replace(old, new))


@pytest.mark.parametrize("keys", ["channel_binding=prefer", "gssencmode=disable&keepalives=1&application_name=a%26b"])
async def test_libpq_parameters_in_the_url_are_accepted(direct_url, keys):
    await schema.migrate(f"{direct_url}&{keys}")
    async with await database.connect(f"{direct_url}&{keys}") as pool:
        assert await pool.fetchval("SHOW application_name") == ("a&b" if "application_name" in keys else "")


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("channel_binding=require", "channel_binding=require, which the judge's driver cannot honour"),
        ("require_auth=gss", 'unrecognized configuration parameter "require_auth"'),
    ],
)
async def test_unsupported_url_parameter_is_named_in_the_error(direct_url, key, cause):
    with pytest.raises(HostError, match=cause):
        await schema.migrate(f"{direct_url}&{key}")
