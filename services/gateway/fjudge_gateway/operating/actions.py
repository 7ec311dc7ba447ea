"""The log of what operators have changed. An action is recorded before it is carried out."""

import datetime
from collections.abc import Sequence

from msgspec import Struct
from sqlalchemy import select

from fjudge import api
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import compose, fetch, paging
from fjudge_gateway.db.database import Pool, to_json
from fjudge_gateway.db.paging import PageQuery
from fjudge_gateway.db.tables import actions, tokens

_MAX_SUBJECT_CHARACTERS = 500


class _ActionRow(Struct, frozen=True):
    number: int
    at: datetime.datetime
    operator: str
    method: str
    path: str
    subject: str
    status: int | None

    def view(self) -> api.Action:
        return api.Action(
            at=self.at,
            operator=self.operator,
            method=self.method,
            path=self.path,
            subject=self.subject,
            status=self.status,
        )


async def add(pool: Pool, caller: Caller, method: str, path: str, named: Sequence[str], body: object) -> int:
    """Add a request that an operator is making to the log, and return its number.

    `named` has the parameters of its path, such as the id of the submission that it cancels.
    """
    subject = " ".join([*named, _subject_of(body)]).strip()[:_MAX_SUBJECT_CHARACTERS]
    insert = "INSERT INTO actions (token, method, path, subject) VALUES ($1, $2, $3, $4) RETURNING number"
    return await fetch.value(pool, int, insert, caller.id, method, path, subject)


async def set_status(pool: Pool, number: int, status: int) -> None:
    """Record the HTTP status with which an action's request was answered."""
    await pool.execute("UPDATE actions SET status = $2 WHERE number = $1", number, status)


async def listing(pool: Pool, query: PageQuery) -> api.Page[api.Action]:
    columns = compose.columns(_ActionRow, actions, operator=tokens.c.name)
    statement = select(*columns).join_from(actions, tokens, tokens.c.id == actions.c.token)
    page = await paging.newest_first(pool, _ActionRow, statement, actions.c.number, query)
    return page.of_small_items(_ActionRow.view)


def _subject_of(body: object) -> str:
    """Describe a request's body by its `id` if it has one, or else by its JSON."""
    if body_id := getattr(body, "id", None):
        return str(body_id)
    return to_json(body) if body else ""
