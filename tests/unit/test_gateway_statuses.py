"""The status that a failed request gets, which is also the one in the log of operators' actions."""

from types import SimpleNamespace

import pytest
from aiohttp.test_utils import TestClient, TestServer

from fjudge import store
from fjudge.errors import ProblemError, TransientError
from fjudge_gateway.http.app import make_app
from fjudge_gateway.refusal import NotFound


class OperatorsDatabase:
    """Accepts any token as an operator's, and keeps the statuses that are written to the log of actions."""

    def __init__(self):
        self.logged_statuses = []

    async def fetchrow(self, *_):
        return {"id": "tok_a", "role": "operator", "run": None, "revoked": False, "valid_s": 60.0, "has_quota": False}

    async def fetchval(self, *_):
        return 1

    async def execute(self, _sql, _action_number, status):
        self.logged_statuses.append(status)


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (NotFound("there is no such thing"), 404),
        (TransientError("the store cannot be reached"), 503),
        (ConnectionRefusedError(), 503),
        (store.MissingFile("public", "0" * 64), 500),
        (store.DamagedFile("the store's copy is damaged"), 500),
        (ProblemError("spec: hidden.in is not among the problem's files"), 500),
        (KeyError("bug"), 500),
    ],
)
async def test_failed_action_is_logged_with_the_status_that_the_client_got(error, status):
    async def collect(_):
        raise error

    database = OperatorsDatabase()
    gateway = SimpleNamespace(pool=database, garbage_collector=SimpleNamespace(collect=collect))
    async with TestClient(TestServer(make_app(gateway))) as client:
        response = await client.post("/api/v1/gc", headers={"Authorization": "Bearer secret"})
        assert (response.status, database.logged_statuses) == (status, [status])
        assert "hidden.in" not in await response.text()
