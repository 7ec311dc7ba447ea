"""Keeps the submissions of Harbor trials apart.

A task's verifier rewards the best submission that the judge lists, of any problem, and nothing that its clients send
tells one trial from another. The agent also holds the token, which many trials may share. So:

- A trial is a token, a problem and a name, all taken from the URL. The agent cannot change the verifier's URL.
- If the URL names no trial, the token is one trial, until its submissions show that it has served more than one.
- The token does not own the submissions, or an agent could copy or cancel those of other trials through the API.
  A companion token, which has no secret, owns them, and the real one pays for them.
"""

from typing import Literal

from msgspec import Struct

from fjudge.records import digest_of
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db import fetch
from fjudge_gateway.db.database import Pool
from fjudge_gateway.db.idempotency import HEADER, Key
from fjudge_gateway.refusal import Conflict, Forbidden, Invalid
from fjudge_gateway.streaming.uploads import Upload
from fjudge_gateway.submissions.intake import IncomingSubmission, Intake

Role = Literal["agent", "final"]

# No secret has this hash, which is not 32 bytes long.
_ADD_COMPANION = """
    INSERT INTO tokens (id, name, role, secret_hash, payer)
    SELECT $1, name, 'agent', convert_to($1 || repeat(' ', 33), 'UTF8'), id FROM tokens
    WHERE id = $2 AND NOT EXISTS (SELECT FROM tokens WHERE id = $1) ON CONFLICT DO NOTHING"""
_ADD_ENTRY = """
    INSERT INTO harbor_submissions (submission, trial, uuid, role) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING"""
_ENTRIES = """
    SELECT h.submission, uuid, role, problem, coalesce(extract(epoch FROM now() - finished_at)::float8, 0) AS age_s
    FROM harbor_submissions h JOIN submissions s ON s.id = h.submission
    JOIN evaluations e ON e.submission = h.submission AND official
    WHERE trial = $1 ORDER BY s.number"""
_LISTED_AFTER_FINAL_S = 60  # a verifier asks at once, so a later request is probably another trial's
_HAS_ENDED_WITHOUT = """
    SELECT FROM harbor_submissions WHERE trial = $1 HAVING bool_or(role = 'final') AND NOT bool_or(uuid = $2)"""
_HAS_ENDED = "this trial has ended with its final submission; give each trial a token or a name of its own in JUDGE_URL"
SHARED_TOKEN = "this token serves several trials and JUDGE_URL names none, so only the final solution file counts"


class Trial(Struct, frozen=True):
    """One agent's work on one problem, among the trials of a token."""

    problem: str
    name: str


class Entry(Struct, frozen=True):
    """A submission of a trial."""

    submission: str
    uuid: str
    role: Role
    problem: str
    age_s: float  # since it ended, or 0


class Offer(Struct, frozen=True):
    """A solution that an agent or a verifier has sent."""

    problem: str
    source: Upload
    uuid: str
    role: Role


def companion_of(caller: Caller) -> Caller:
    """Return the caller that owns a token's Harbor submissions."""
    if caller.operator:
        raise Forbidden("the agent can read JUDGE_URL, so put an agent's token there, and not an operator's")
    return Caller(f"{caller.id}_harbor", operator=False, has_quota=caller.has_quota, payer=caller.id)


async def submit(pool: Pool, intake: Intake, companion: Caller, trial: Trial | None, offer: Offer) -> str:
    """Accept a solution, unless it was already accepted under its uuid. Return the submission's id."""
    trial_id = _id_of(companion, trial)
    if trial and offer.problem != trial.problem:
        raise Invalid(f"JUDGE_URL names a trial of {trial.problem}, not of {offer.problem}", field="problem_id")
    if trial and offer.role == "agent" and await fetch.any_row(pool, _HAS_ENDED_WITHOUT, trial_id, offer.uuid):
        raise Conflict(_HAS_ENDED)
    await pool.execute(_ADD_COMPANION, companion.id, companion.payer)
    key = Key(companion.id, f"{trial_id} {offer.uuid}")
    try:
        submission = await intake.submit(companion, IncomingSubmission(offer.problem, offer.source), key)
    except Conflict as conflict:
        if conflict.field != HEADER:
            raise
        raise Conflict("it was used for a different submission", field="submission_uuid") from None
    # If the gateway dies before this, the client gets no reply, and a retry adds the entry.
    if trial or not await is_shared(pool, companion):
        await pool.execute(_ADD_ENTRY, submission.id, trial_id, offer.uuid, offer.role)
    return submission.id


async def entries(pool: Pool, companion: Caller, trial: Trial | None) -> list[Entry]:
    """Return a trial's submissions, oldest first. Refuse if its name or token seems to serve another trial too."""
    found = await fetch.rows(pool, Entry, _ENTRIES, _id_of(companion, trial))
    if _span_trials(found):
        raise Conflict(_HAS_ENDED if trial else SHARED_TOKEN)
    if any(entry.role == "final" and entry.age_s > _LISTED_AFTER_FINAL_S for entry in found):
        raise Conflict(_HAS_ENDED)
    return found


async def is_shared(pool: Pool, companion: Caller) -> bool:
    """Return whether a token has served several trials that no URL named."""
    return _span_trials(await fetch.rows(pool, Entry, _ENTRIES, _id_of(companion, None)))


def _span_trials(found: list[Entry]) -> bool:
    """Return whether submissions are of several trials. One trial has one problem, and nothing after its final one."""
    return len({entry.problem for entry in found}) > 1 or any(entry.role == "final" for entry in found[:-1])


def _id_of(companion: Caller, trial: Trial | None) -> str:
    return digest_of([companion.id, trial])
