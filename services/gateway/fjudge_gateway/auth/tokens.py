"""Creates tokens, and authenticates callers by them. Only the hash of a token's secret is stored."""

import datetime
import hashlib
import re

from msgspec import Struct
from sqlalchemy import func, select, update

from fjudge import api
from fjudge_gateway.db import compose, fetch, paging
from fjudge_gateway.db.database import CHANGES, Connection, Pool, new_id
from fjudge_gateway.db.idempotency import HEADER, Claim, Key, once
from fjudge_gateway.db.paging import PageQuery
from fjudge_gateway.db.tables import tokens
from fjudge_gateway.refusal import Conflict, NotFound, Unauthenticated

ADMIN = "tok_admin"
EPISODE_TOKEN = re.compile(r"fje_[0-9a-f]{48}")  # see episode_tokens.py
_CREDENTIAL = """
    SELECT id, role, run, revoked_at IS NOT NULL AS revoked,
           coalesce(extract(epoch FROM expires_at - now())::float8, 'infinity') AS valid_s,
           coalesce(per_minute, in_flight, per_day) IS NOT NULL AS has_quota
    FROM tokens WHERE secret_hash = $1"""
_RUN_STARTER_IS_INVALID = """
    SELECT FROM groups g JOIN tokens t ON t.id = g.owner
    WHERE g.id = $1 AND (revoked_at IS NOT NULL OR expires_at <= now())"""


class Caller(Struct, frozen=True):
    """The token that a request was authenticated with."""

    id: str
    operator: bool
    has_quota: bool = False
    run: str | None = None  # the run's id, if this is a run's token
    payer: str | None = None  # the token whose quota and turns it uses, if not its own

    @property
    def role(self) -> api.Role:
        return "operator" if self.operator else "agent"

    @property
    def is_anonymous(self) -> bool:
        return not self.id


ANONYMOUS = Caller("", operator=False)  # a request without a token


class _Credential(Struct, frozen=True):
    id: str
    role: api.Role
    run: str | None
    revoked: bool
    valid_s: float  # until it expires
    has_quota: bool


class _TokenRow(Struct, frozen=True):
    id: str
    number: int
    name: str
    role: api.Role
    created_at: datetime.datetime
    expires_at: datetime.datetime | None
    revoked_at: datetime.datetime | None
    per_minute: int | None
    in_flight: int | None
    per_day: int | None
    team_name: str | None

    def view(self, secret: str | None = None) -> api.Token:
        return api.Token(
            id=self.id,
            name=self.name,
            role=self.role,
            created_at=self.created_at,
            expires_at=self.expires_at,
            revoked_at=self.revoked_at,
            quota=api.Quota(per_minute=self.per_minute, in_flight=self.in_flight, per_day=self.per_day),
            token=secret,
            team=self.team_name,
        )


_COLUMNS = compose.columns(_TokenRow, tokens, team_name=compose.raw("SELECT name FROM teams WHERE id = team"))


async def authenticate(pool: Pool, secret: str | None) -> Caller:
    caller, _ = await look_up(pool, secret)
    return caller


async def look_up(pool: Pool, secret: str | None) -> tuple[Caller, float]:
    """Authenticate a caller. Also return the number of seconds until its token expires."""
    if not secret:
        raise Unauthenticated("send a token, as `Authorization: Bearer TOKEN` or in the URL, as http://TOKEN:@HOST")
    if EPISODE_TOKEN.fullmatch(secret):
        raise Unauthenticated("an episode's token works only at that episode's MCP URL")
    return await look_up_hash(pool, hash_of(secret))


async def look_up_hash(pool: Pool, secret_hash: bytes) -> tuple[Caller, float]:
    """Like `look_up`, for a caller that has proved in another way that it has the secret with this hash."""
    token = await fetch.optional_row(pool, _Credential, _CREDENTIAL, secret_hash)
    if token is None:
        raise Unauthenticated("the token is not known")
    if token.revoked:
        raise Unauthenticated("the token was revoked")
    if token.valid_s <= 0:
        raise Unauthenticated("the token has expired")
    if token.run and await fetch.any_row(pool, _RUN_STARTER_IS_INVALID, token.run):
        raise Unauthenticated("the token that started this run was revoked, or has expired")
    return Caller(token.id, token.role == "operator", token.has_quota, token.run), token.valid_s


async def name_of(pool: Pool, caller: Caller) -> str:
    return await fetch.value(pool, str, "SELECT name FROM tokens WHERE id = $1", caller.id)


async def install_admin(pool: Pool, secret: str) -> None:
    """Store the first operator's token, from the gateway's settings. A new secret replaces the old one."""
    await pool.execute(
        f"""INSERT INTO tokens (id, name, role, secret_hash) VALUES ($1, 'admin', 'operator', $2)
            ON CONFLICT (id) DO UPDATE SET secret_hash = $2 RETURNING pg_notify('{CHANGES}', id)""",
        ADMIN,
        hash_of(secret),
    )


async def create(pool: Pool, request: api.NewToken, key: Key) -> api.Token:
    async def insert_token(claim: Claim) -> None:
        team = await _team_id(pool, request.team) if request.team else None
        async with pool.acquire() as db, db.transaction():
            token_id = new_id("tok")
            await db.execute(
                """INSERT INTO tokens (id, name, role, secret_hash, expires_at, per_minute, in_flight, per_day, team)
                   VALUES ($1, $2, $3, $4, now() + make_interval(secs => $5), $6, $7, $8, $9)""",
                token_id,
                request.name,
                request.role,
                hash_of(_secret(claim)),
                request.expires_in_s,
                request.quota.per_minute,
                request.quota.in_flight,
                request.quota.per_day,
                team,
            )
            await claim.take(db, token_id)

    return await from_claim(pool, await once(pool, key, "token", request, insert_token))


async def create_for_run(db: Connection, run_id: str, claim: Claim) -> str:
    """Create a run's own token, and return its id."""
    token_id = new_id("tok")
    insert = "INSERT INTO tokens (id, name, role, secret_hash, run) VALUES ($1, $2, 'agent', $3, $2)"
    await db.execute(insert, token_id, run_id, hash_of(_secret(claim)))
    return token_id


async def from_claim(pool: Pool, claim: Claim) -> api.Token:
    """Return the token that was created under a claim, with its secret."""
    secret = _secret(claim)
    by_secret = select(*_COLUMNS).where(tokens.c.secret_hash == hash_of(secret))
    if token := await fetch.optional_row(pool, _TokenRow, *compose.to_sql(by_secret)):
        return token.view(secret)
    cause = f"this key made {claim.created_ids[0]}, whose secret cannot be given again, since your own has changed"
    raise Conflict(cause, field=HEADER)


async def listing(pool: Pool, query: PageQuery) -> api.Page[api.Token]:
    """List the tokens, except those of runs and those that another token pays for."""
    statement = select(*_COLUMNS).where(tokens.c.run.is_(None), tokens.c.payer.is_(None))
    page = await paging.oldest_first(pool, _TokenRow, statement, tokens.c.number, query)
    return page.of_small_items(_TokenRow.view)


async def revoke(pool: Pool, token_id: str) -> api.Token:
    if token_id == ADMIN:
        raise Conflict("the admin token cannot be revoked; give the gateways a new FJUDGE_ADMIN_TOKEN instead")
    return await _update(pool, token_id, revoked_at=func.coalesce(tokens.c.revoked_at, func.now()))


async def set_quota(pool: Pool, token_id: str, quota: api.Quota) -> api.Token:
    return await _update(pool, token_id, per_minute=quota.per_minute, in_flight=quota.in_flight, per_day=quota.per_day)


async def _update(pool: Pool, token_id: str, **changes: object) -> api.Token:
    statement = update(tokens).values(changes).where(tokens.c.id == token_id).returning(*_COLUMNS)
    async with pool.acquire() as db, db.transaction():
        token = await fetch.optional_row(db, _TokenRow, *compose.to_sql(statement))
        if token is None:
            raise NotFound(f"there is no token with the id {token_id!r}")
        await db.execute(f"SELECT pg_notify('{CHANGES}', $1)", token_id)
    return token.view()


async def _team_id(pool: Pool, name: str) -> str:
    team_id = await fetch.optional_value(pool, str, "SELECT id FROM teams WHERE name = $1", name)
    if team_id is None:
        raise NotFound(f"there is no team {name!r}", field="team")
    return team_id


def _secret(claim: Claim) -> str:
    return f"fj_{claim.seed[:24].hex()}"


def hash_of(secret: str) -> bytes:
    # Secrets are long and random, so a fast hash is enough.
    return hashlib.sha256(secret.encode(errors="replace")).digest()
