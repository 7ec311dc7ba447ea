"""PostgreSQL on loopback. Only the gateway has its password."""

import asyncio
import os
import pwd
import shutil
import signal
from collections.abc import Callable
from pathlib import Path

import asyncpg

from fjudge_cli.stack.children import Child, Program
from fjudge_cli.stack.server import Server

_NAME = "fjudge"


class Postgres(Server):
    title = "PostgreSQL"
    setting = "DATABASE_URL"
    users = ("gateway",)

    def url(self, service: str, database: str = _NAME) -> str:
        address = f"127.0.0.1:{self.data.port('postgres')}"
        return f"postgresql://{_NAME}:{self.data.password('postgres')}@{address}/{database}?sslmode=disable"

    async def start(self, spawn: Callable[[Program], Child]) -> None:
        cluster = self.data.folder("postgres") / "data"
        if not cluster.exists():
            await self._initialise(cluster)
        port = str(self.data.port("postgres"))
        spawn(self._program("postgres", "-D", cluster, "-h", "127.0.0.1", "-p", port, "-k", ""))
        while True:
            try:
                connection = await asyncpg.connect(self.url("gateway", "postgres"))
                break
            except (OSError, asyncpg.CannotConnectNowError):
                await asyncio.sleep(0.1)
        try:
            if not await connection.fetchval("SELECT true FROM pg_database WHERE datname = $1", _NAME):
                await connection.execute(f"CREATE DATABASE {_NAME}")
        finally:
            await connection.close()

    async def _initialise(self, cluster: Path) -> None:
        draft = cluster.with_name("unfinished")
        shutil.rmtree(draft, ignore_errors=True)
        password = self.data.write("postgres/password", self.data.password("postgres"))
        if user := _other_user():
            for path in (cluster.parent, password):
                os.chown(path, pwd.getpwnam(user).pw_uid, pwd.getpwnam(user).pw_gid)
        options = ["--auth=scram-sha-256", f"--pwfile={password}", "--encoding=UTF8", "--locale=C"]
        await Child(self.data, self._program("initdb", "-D", draft, "-U", _NAME, *options)).finish()
        password.unlink()
        draft.rename(cluster)

    def _program(self, name: str, *arguments: str | Path) -> Program:
        home = self.data.folder("postgres")
        return Program(
            name=name,
            argv=[self.prefix / "bin" / name, *arguments],
            env=self.base_env(home) | {"PATH": os.defpath},
            user=_other_user(),
            reaches=[self.prefix, home],
            stop_signals=(signal.SIGINT, signal.SIGQUIT),  # SIGTERM would wait for clients to leave
        )


def _other_user() -> str | None:
    """PostgreSQL refuses to run as root."""
    return "nobody" if os.geteuid() == 0 else None
