"""Issues and checks episodes' tokens, each of which lets an agent play one episode at its MCP URL.

A token is the episode's id, signed with the hash of its owner's secret. So it works on every gateway without being
stored, a retried start gets the same one, and it stops working when its owner's token does. No other route can accept
it, because it is not in the table of tokens.
"""

import hmac

from fjudge_gateway.auth import tokens
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Pool
from fjudge_gateway.refusal import Unauthenticated

# A token that another pays for has no secret. What stands in for its hash can be guessed, so it must not be a key.
_OWNERS_SECRET_HASH = """
    SELECT secret_hash FROM episodes e JOIN tokens t ON t.id = e.owner WHERE e.id = $1 AND t.payer IS NULL"""


def issue(owners_secret: str, episode_id: str) -> str:
    return _sign(tokens.hash_of(owners_secret), episode_id)


async def authenticate(pool: Pool, secret: str | None, episode_id: str) -> Caller:
    """Authenticate an ordinary token, or this episode's own. That one acts as the owner, but never as an operator."""
    if not (secret and tokens.EPISODE_TOKEN.fullmatch(secret)):
        return await tokens.authenticate(pool, secret)
    secret_hash = await fetch.optional_value(pool, bytes, _OWNERS_SECRET_HASH, episode_id)
    if not (secret_hash and hmac.compare_digest(secret, _sign(secret_hash, episode_id))):
        raise Unauthenticated("the token is not this episode's")
    try:
        owner, _ = await tokens.look_up_hash(pool, secret_hash)
    except Unauthenticated:
        raise Unauthenticated("the token that started this episode was revoked, or has expired") from None
    return Caller(owner.id, operator=False)


def _sign(secret_hash: bytes, episode_id: str) -> str:
    return "fje_" + hmac.digest(secret_hash, f"episode {episode_id}".encode(), "sha256")[:24].hex()
