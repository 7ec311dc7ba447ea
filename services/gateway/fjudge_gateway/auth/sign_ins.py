"""Issues and checks the passes that keep a browser signed in.

A pass is `TOKEN_ID.EXPIRY.SIGNATURE`, signed with the hash of the token's secret. So it works on every gateway without
being stored, it does not reveal the secret, and it stops working when its token does.
"""

import hmac
import re
import time

from fjudge_gateway.auth import tokens
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Pool
from fjudge_gateway.refusal import Forbidden, Unauthenticated

LIFETIME_S = 7 * 24 * 3600
_PASS = re.compile(r"(?P<claim>(?P<token>\w{1,64})\.(?P<expiry>\d{1,12}))\.(?P<signature>[0-9a-f]{64})", re.ASCII)
# A token that another pays for has no secret. What stands in for its hash can be guessed, so it must not be a key.
_SECRET_HASH = "SELECT secret_hash FROM tokens WHERE id = $1 AND run IS NULL AND payer IS NULL"


async def caller_of_secret(pool: Pool, secret: str) -> Caller:
    """Authenticate a token that is used to sign in."""
    caller = await tokens.authenticate(pool, secret)
    if caller.run:
        raise Forbidden("a run's token cannot sign in; use the token that started the run")
    return caller


async def issue(pool: Pool, secret: str) -> str:
    """Return a new pass for the token with this secret."""
    caller = await caller_of_secret(pool, secret)
    claim = f"{caller.id}.{int(time.time()) + LIFETIME_S}"
    return f"{claim}.{_signature(tokens.hash_of(secret), claim)}"


async def caller_of_pass(pool: Pool, text: str) -> Caller:
    """Authenticate the holder of a pass."""
    parts = _PASS.fullmatch(text)
    if parts and int(parts["expiry"]) > time.time():
        secret_hash = await fetch.optional_value(pool, bytes, _SECRET_HASH, parts["token"])
        if secret_hash and hmac.compare_digest(parts["signature"], _signature(secret_hash, parts["claim"])):
            caller, _ = await tokens.look_up_hash(pool, secret_hash)
            return caller
    raise Unauthenticated("your sign-in has expired")


def _signature(secret_hash: bytes, claim: str) -> str:
    return hmac.digest(secret_hash, f"sign-in {claim}".encode(), "sha256").hex()
