"""A database of its own, on a stack's server, filled with random submissions in every state. No scheduler sees it."""

import contextlib
import datetime
import random
import uuid
from dataclasses import dataclass

import msgspec

from fjudge.records import Outcome
from fjudge.reports.attempts import Attempt
from fjudge_gateway.db import database, schema

OWNERS = ("ann", "bob", "cat")
# Sorted as plain text, `a/b-c` would come between `a/b` and its variant `a/b/x`.
PROBLEMS = ("algorithmic/1", "optimization/o", "paper/p", "research/a/b", "research/a/b-c", "research/a/b/x")
GPUS = ("NVIDIA L4", "NVIDIA H100 PCIe")
BATCH_BY_GROUP = {"g1": "first", "g2": "first", "g3": "second", None: None}
_START = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
_TOKEN = "INSERT INTO tokens (id, name, role, secret_hash) VALUES ($1, upper($1), 'agent', convert_to($1, 'UTF8'))"
_VERSION = "INSERT INTO problem_versions (problem, version, manifest, in_process) VALUES ($1, $2, '{}', $3)"
_CURRENT_VERSIONS = (
    "INSERT INTO problems (id, version_id) SELECT problem, id FROM problem_versions WHERE version = 'v1'"
)
_GROUP = "INSERT INTO groups (id, kind, owner, name, created_at) VALUES ($1, 'batch', $2, $3, $4)"
# Each submission also gets an evaluation that is not official, which nothing may count.
_SUBMISSION = """
    WITH added AS (INSERT INTO submissions (id, owner, group_id, problem, model, harness, attempt, created_at)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8) RETURNING id),
         version AS (SELECT id FROM problem_versions WHERE problem = $4 AND version = $9 AND EXISTS (TABLE added)),
         other AS (INSERT INTO evaluations (submission, owner, version_id, suite, official, state, verdict, score,
                                            finished_at)
                   SELECT $1, $2, id, 'hidden', false, 'done', 'accepted', 100, now() FROM version)
    INSERT INTO evaluations (submission, owner, version_id, suite, official, state, verdict, score, score_unbounded,
                             problem_fault, cancelled_by, outcome, finished_at)
    SELECT $1, $2, id, 'hidden', true, $10, $11, $12, $13, $14, $15, $16,
           CASE WHEN $10 NOT IN ('queued', 'running') THEN now() END FROM version"""


@dataclass(frozen=True)
class Stored:
    id: str
    group: str | None
    created_at: datetime.datetime  # its group's, if it has one
    attempt: Attempt


@contextlib.asynccontextmanager
async def empty_database(stack):
    """Yield a gateway's pool for a new database that has the current tables, and the OWNERS, PROBLEMS and groups."""
    name = f"test_{uuid.uuid4().hex}"
    url = stack.settings("gateway")["FJUDGE_DATABASE_URL"]
    async with await database.connect(url) as server:
        await server.execute(f"CREATE DATABASE {name}")
    await schema.migrate(url := url.replace("/fjudge?", f"/{name}?"))
    async with await database.connect(url) as pool:
        await pool.executemany(_TOKEN, [(owner,) for owner in OWNERS])
        await pool.executemany(_VERSION, [(p, v, v == "v3") for p in PROBLEMS for v in ("v1", "v2", "v3")])
        await pool.execute(_CURRENT_VERSIONS)
        groups = [(group, OWNERS[0], batch, _START) for group, batch in BATCH_BY_GROUP.items() if group]
        await pool.executemany(_GROUP, groups)
        yield pool


async def add_random_submissions(pool, count, seed=0):
    """Add submissions, and return them by ascending number. That is not the order of their times."""
    generator = random.Random(seed)
    stored = []
    for number in range(count):
        attempt = _random_attempt(generator)
        group = generator.choice(list(BATCH_BY_GROUP)) if attempt.owner_id == OWNERS[0] else None
        created_at = _START + datetime.timedelta(seconds=0 if group else generator.randrange(-50, 50))
        stored.append(Stored(f"sub_{seed}_{number}", group, created_at, attempt))
    await pool.executemany(_SUBMISSION, [_arguments(each) for each in stored])
    return stored


def _random_attempt(generator):
    owner = generator.choice(OWNERS)
    problem = generator.choice(PROBLEMS)
    version = generator.choice(["v1", "v1", "v2", "v3"])
    (state,) = generator.choices(["done", "queued", "running", "error", "cancelled"], [12, 1, 1, 1, 2])
    result = {}
    if state == "done":
        verdict = generator.choice(["accepted", "partial", "partial", "wrong_answer", "not_generated"])
        score = {"accepted": 100.0, "partial": generator.uniform(0, 100)}.get(verdict, 0.0)
        result = {"verdict": verdict, "score": score, "score_unbounded": score * generator.choice([1, 1.5, -1])}
        result["passed"] = generator.random() < 0.5 if problem.startswith("paper/") else None
        if verdict != "not_generated" and problem.startswith(("paper/", "research/")):
            result["gpu"] = generator.choice(GPUS)
    return Attempt(
        model=generator.choice(["m", "M", "n"]),
        harness=generator.choice([None, "h"]),
        problem=problem,
        problem_version=version,
        owner=owner.upper(),
        owner_id=owner,
        attempt=generator.choice([None, None, *range(7), 10**9]),
        state=state,
        problem_fault=state in ("done", "error") and generator.random() < 0.1,
        cancelled_by=generator.choice(["agent", "operator"]) if state == "cancelled" else None,
        isolation="in_process" if version == "v3" else None,
        **result,
    )


def _arguments(stored):
    each = stored.attempt
    outcome = Outcome(passed=each.passed, environment={"gpu": each.gpu} if each.gpu else {})
    return (
        *(stored.id, each.owner_id, stored.group, each.problem, each.model, each.harness, each.attempt),
        *(stored.created_at, each.problem_version, each.state, each.verdict, each.score, each.score_unbounded),
        *(each.problem_fault, each.cancelled_by, msgspec.json.encode(outcome).decode()),
    )
