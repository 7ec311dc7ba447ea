"""Migrations preserve the meaning of the data that an earlier release stored."""

import asyncpg
import pytest

from fjudge_gateway.db import schema
from fjudge_gateway.db.idempotency import Key, created_under, once
from fjudge_gateway.refusal import Refusal

# Rows at revision 0007. Each row's id says how it ended.
AT_0007 = """
INSERT INTO tokens (id, name, role, secret_hash) VALUES ('agent', '', 'agent', 'a'), ('admin', '', 'operator', 'b');
INSERT INTO problem_versions (problem, version, manifest) VALUES ('p', 'v', '{}');
INSERT INTO submissions (id, owner, problem)
    SELECT unnest(ARRAY['by_agent', 'by_operator', 'by_agent_first', 'judged']), 'agent', 'p';
INSERT INTO evaluations (submission, owner, version_id, suite, official, state, score, finished_at)
    SELECT id, 'agent', 1, 'hidden', true, CASE id WHEN 'judged' THEN 'done' ELSE 'cancelled' END,
           CASE id WHEN 'judged' THEN 5 END, now() FROM submissions;
INSERT INTO groups (id, kind, owner)
    SELECT unnest(ARRAY['run_by_agent', 'run_by_operator', 'gave_up', 'never_opened', 'stopped']), '', 'agent';
INSERT INTO runs (id, token, problem, version_id, model, harness, deadline, train_calls_left, train_budget_s, ending)
    SELECT id, 'agent', 'p', 1, '', '', now(), 0, 0, 'cancelled' FROM groups WHERE id LIKE 'run%';
INSERT INTO episodes (id, owner, key, problem, version_id, network, prompt, state, worker, ended_at)
    SELECT id, 'agent', id, 'p', 1, false, '""', 'closed', nullif(id, 'never_opened'), now()
    FROM groups WHERE id NOT LIKE 'run%';
INSERT INTO actions (token, method, subject, path, status, at)
    SELECT 'admin', 'POST', '', '/api/v1/' || path, status, now() + make_interval(secs => after) FROM (VALUES
        ('submissions/by_operator/cancel', 200, -1), ('submissions/by_agent_first/cancel', 200, 1),
        ('runs/run_by_operator/cancel', 200, -1), ('runs/run_by_agent/cancel', 409, 1),
        ('episodes/stopped/close', 200, -1)) AS given (path, status, after);
"""


# One idempotency key names both a submission and an episode. Two of the deliveries are for retried submissions.
KEYS_AND_DELIVERIES = """
UPDATE episodes SET key = 'shared', ended_at = NULL WHERE id = 'gave_up';
INSERT INTO idempotency_keys VALUES ('agent', 'shared', 'digest', '{judged}');
INSERT INTO episode_calls VALUES ('gave_up', 1, 'call', 'bash', '{"timeout_s": 1.5, "command": "é"}');
INSERT INTO webhooks VALUES ('hook', 'agent', '', '');
INSERT INTO deliveries SELECT 'hook', unnest(ARRAY['judged', 'by_agent', 'by_operator']);
UPDATE evaluations SET replaces = 0 WHERE submission IN ('by_agent', 'by_operator');
UPDATE evaluations SET state = 'queued', finished_at = NULL WHERE submission = 'by_operator';
UPDATE groups SET kind = 'run', owner = 'admin' WHERE id = 'run_by_agent';
UPDATE submissions SET group_id = 'run_by_agent' WHERE id = 'by_agent_first';
"""


async def migrated_database(stack, name, contents):
    """Create a database, fill it at revision 0007 and migrate it. Return its URL."""
    url = stack.settings("gateway")["FJUDGE_DATABASE_URL"]
    server = await asyncpg.connect(url)
    await server.execute(f"CREATE DATABASE {name}")
    await server.close()
    await schema.migrate(url := url.replace("/fjudge?", f"/{name}?"), "0007")
    database = await asyncpg.connect(url)
    await database.execute(contents)
    await database.close()
    await schema.migrate(url)
    return url


async def test_migration_attributes_cancellations_to_whoever_made_them(stack):
    database = await asyncpg.connect(await migrated_database(stack, "at_0007", AT_0007))
    cancellers = await database.fetch(
        "SELECT submission, cancelled_by FROM evaluations UNION SELECT id, cancelled_by FROM runs"
    )
    episodes = await database.fetch("SELECT id, opened AND NOT closed_by_operator FROM episodes")
    await database.close()
    assert dict(cancellers) == {
        **dict.fromkeys(("by_agent", "by_agent_first", "run_by_agent"), "agent"),
        **dict.fromkeys(("by_operator", "run_by_operator"), "operator"),
        "judged": None,
    }
    assert dict(episodes) == {"gave_up": True, "never_opened": False, "stopped": False}


async def test_migration_keeps_idempotency_keys_deliveries_and_runs(stack):
    async with asyncpg.create_pool(
        await migrated_database(stack, "keyed", AT_0007 + KEYS_AND_DELIVERIES), min_size=1
    ) as pool:

        async def repeat(scope, key, kind, request):
            return (await once(pool, Key(scope, key), kind, request, create=None)).created_ids

        for network in (None, False):
            assert await repeat("agent", "shared", "episode", ["p", None, None, network]) == ["gave_up"]
        assert await created_under(pool, Key("agent", "shared"), "submission") == ["judged"]
        assert await repeat("gave_up", "call", "call", ["bash", {"command": "é", "timeout_s": 1.5}]) == ["1"]
        with pytest.raises(Refusal, match="different request"):
            await repeat("gave_up", "call", "call", ["bash", {"command": "other"}])

        messages = dict(await pool.fetch("SELECT submission, left(message, 11) FROM deliveries"))
        assert (messages.pop("judged"), messages.pop("by_agent")[:4], messages) == ("hook_judged", "msg_", {})
        assert await pool.fetchval("SELECT array_agg(submission) FROM evaluations WHERE owner = 'admin'") == [
            "by_agent_first"
        ]


async def test_migration_finds_the_problem_versions_that_run_in_process(stack):
    expected = {
        '{"spec": {"isolation": "in_process"}, "statement": "\\u0000 \\\\u0000"}': True,
        '{"spec": {"isolation": "isolated"}}': False,
        '{"spec": {"isolation": "isolated"}, "settings": {"isolation": "In-Process"}}': True,
        '{"spec": {"isolation": "in_process"}, "settings": {"isolation": "isolated"}}': False,
    }
    rows = ", ".join(f"('research/a', '{number}', '{manifest}')" for number, manifest in enumerate(expected))
    contents = f"INSERT INTO problem_versions (problem, version, manifest) VALUES {rows}, ('paper/a', '9', '{{}}')"
    database = await asyncpg.connect(await migrated_database(stack, "isolations", contents))
    found = await database.fetchval("SELECT array_agg(in_process ORDER BY version) FROM problem_versions")
    await database.close()
    assert found == [*expected.values(), False]


async def test_migration_names_the_network_that_each_episode_had(stack):
    contents = """
        INSERT INTO tokens (id, name, role, secret_hash) VALUES ('agent', '', 'agent', 'a');
        INSERT INTO problem_versions (problem, version, manifest) VALUES ('p', 'v', '{}');
        INSERT INTO groups (id, kind, owner) SELECT unnest(ARRAY['true', 'false']), 'episode', 'agent';
        INSERT INTO episodes (id, owner, key, problem, version_id, network, prompt)
            SELECT id, 'agent', id, 'p', 1, id::boolean, '""' FROM groups"""
    database = await asyncpg.connect(await migrated_database(stack, "networks", contents))
    found = await database.fetch("SELECT id, (network, gpu, evaluations) FROM episodes")
    await database.close()
    assert dict(found) == {"true": ("open", False, 0), "false": ("none", False, 0)}


async def test_migration_finds_the_gpu_of_each_result(stack):
    expected = {
        "judged": ('{"detail": "\\u0000", "environment": {"gpu": "NVIDIA L4"}}', "NVIDIA L4"),
        "by_agent": ('{"metrics": {"gpu": "claimed"}, "environment": {}}', None),
    }
    updates = "".join(
        f"UPDATE evaluations SET outcome = '{o}' WHERE submission = '{s}';" for s, (o, _) in expected.items()
    )
    database = await asyncpg.connect(await migrated_database(stack, "gpus", AT_0007 + updates))
    found = await database.fetch("SELECT submission, gpu FROM evaluations WHERE outcome IS NOT NULL")
    await database.close()
    assert dict(found) == {submission: gpu for submission, (_, gpu) in expected.items()}
