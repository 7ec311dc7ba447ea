"""Listings, leaderboards and the console's activity give exact answers, and listings read little of a long history."""

import itertools

import pytest
from msgspec.structs import astuple, replace

from fjudge.reports import leaderboard
from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.leaderboards import models
from fjudge_gateway.operating.activity import Activity
from fjudge_gateway.submissions import filtering
from fjudge_gateway.submissions.queries import SubmissionQuery
from tests.support.random_history import BATCH_BY_GROUP, GPUS, OWNERS, add_random_submissions, empty_database

FILTERS = {
    "owner": ["ann", "bob"],
    "problem": ["research/a/b", "none"],
    "group": ["g2"],
    "batch": ["first"],
    "model": ["m"],
    "state": ["queued", "running", "done", "error", "cancelled"],
    "verdict": ["accepted"],
    "problem_fault": [True, False],
}
# Texts that stand for several values, and what passes each.
SEARCHES = {
    ("problem", "A/B"): lambda each: "a/b" in each.attempt.problem,
    ("token", "A"): lambda each: each.attempt.owner in ("ANN", "CAT"),
    ("batch", "S"): lambda each: each.group is not None,
    ("model", "N"): lambda each: each.attempt.model == "n",
    ("id", "SUB_0_1"): lambda each: each.id.startswith("sub_0_1"),
    ("state", "error"): lambda each: each.attempt.state == "error",
}
ADD_SUBMISSIONS = """
    WITH added AS (INSERT INTO submissions (id, owner, problem, model, group_id)
                   SELECT 'sub_f' || gen_random_uuid(), 'ann', 'algorithmic/1', 'm', 'g1'
                   FROM generate_series(1, $1) RETURNING id)
    INSERT INTO evaluations (submission, owner, version_id, suite, official, state, verdict, score, finished_at)
    SELECT id, 'ann', 1, 'hidden', true, 'done', 'partial', 1, now() - make_interval(mins => $2) FROM added"""
ROWS_READ = """
    SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relnamespace = 'public'::regnamespace"""


@pytest.fixture
async def pool(stack):
    async with empty_database(stack) as connected:
        yield connected


async def page(db, owner=None, **query):
    return await filtering.page(db, Caller(owner or "admin", operator=not owner), SubmissionQuery(**query))


def value_of(stored, name):
    others = {"owner": stored.attempt.owner_id, "group": stored.group, "batch": BATCH_BY_GROUP[stored.group]}
    return others[name] if name in others else getattr(stored.attempt, name)


async def test_pages_hold_exactly_the_submissions_that_pass_each_pair_of_filters(pool, monkeypatch):
    monkeypatch.setattr(filtering, "_FIRST_BUDGET", 8)  # so that a page takes several rounds
    stored = await add_random_submissions(pool, 200)
    for names in itertools.combinations_with_replacement(FILTERS, 2):
        names = list(dict.fromkeys(names))
        for values in itertools.product(*map(FILTERS.get, names)):
            filters = dict(zip(names, values, strict=True))
            pages = [await page(pool, limit=25, **filters)]
            while pages[-1].next:
                pages.append(await page(pool, limit=25, cursor=pages[-1].next, **filters))
            expected = [each.id for each in stored[::-1] if all(value_of(each, n) == filters[n] for n in names)]
            assert [row.id for each in pages for row in each.rows] == expected, filters
            assert len(pages) == max(1, -(-len(expected) // 25)), filters


async def test_pages_hold_exactly_the_submissions_that_pass_each_pair_of_searches(pool, monkeypatch):
    monkeypatch.setattr(filtering, "_FIRST_BUDGET", 8)
    stored = await add_random_submissions(pool, 200)
    for searches in map(dict, itertools.combinations_with_replacement(SEARCHES, 2)):
        pages = [await page(pool, limit=25, match="closest", **searches)]
        while pages[-1].next:
            pages.append(await page(pool, limit=25, match="closest", cursor=pages[-1].next, **searches))
        expected = [each.id for each in stored[::-1] if all(SEARCHES[search](each) for search in searches.items())]
        assert [row.id for each in pages for row in each.rows] == expected, searches


async def test_page_reads_a_small_part_of_a_long_history_with_old_plans_and_with_new(pool, monkeypatch):
    monkeypatch.setattr(filtering, "_FIRST_BUDGET", 100)
    queries = [{name: value} for name, values in FILTERS.items() for value in values]
    queries += [{"owner": "ann", "state": "queued"}, {"owner": "bob", "model": "m"}, {"owner": "ann", "model": "n"}]
    queries += [{name: text, "match": "closest"} for name, text in SEARCHES] + [{"queue": "judge"}]
    queries += [{"id": "g"}, {"id": "sub_"}]
    await add_random_submissions(pool, 50)
    async with pool.acquire() as db:
        for query in queries:
            await page(db, **query)
        await db.execute(ADD_SUBMISSIONS, 5000, 0)
        for upkeep in ("SELECT", "ANALYZE"):
            await db.execute(upkeep)
            for query in queries:
                async with db.transaction():
                    before = await db.fetchval(ROWS_READ)
                    await page(db, limit=10, **query)
                    assert await db.fetchval(ROWS_READ) - before < 1000, (upkeep, query)


async def test_judges_leaderboard_equals_one_built_from_single_attempts(pool):
    stored = await add_random_submissions(pool, 1000)
    attempts = [each.attempt for each in sorted(stored, key=lambda each: each.created_at)]
    options = itertools.product(["by_model", "avg_scores"], [(), OWNERS[:2]], ["isolated", "in_process"])
    for (convention, merged, isolation), gpu in zip(options, itertools.cycle(["", *GPUS]), strict=False):
        query = models.BoardQuery(convention=convention, merge=",".join(merged), isolation=isolation, gpu=gpu)
        board = await models.by_model(pool, query)
        expected = leaderboard.build(attempts, convention, merged, isolation, gpu)
        on_gpus = [each for each in attempts if each.gpu and (each.isolation or "isolated") == isolation]
        on_its_gpu = {leaderboard.player_of(each, merged) for each in on_gpus if each.gpu == board.gpu}
        left_out = {leaderboard.player_of(each, merged) for each in on_gpus} - on_its_gpu
        assert len(board.items) + len(left_out) == (12 if merged else 18)
        assert (board.gpu, board.gpus_left_out) == (expected.gpu, expected.gpus_left_out)
        assert (board.versions, board.in_process_left_out) == (expected.versions, expected.in_process_left_out)
        for row, expected_row in zip(board.items, expected.items, strict=True):
            # Elo adds up a problem's variants in the order in which they arrive.
            assert astuple(row.elo) == pytest.approx(astuple(expected_row.elo), rel=1e-12)
            assert replace(row, elo=None) == replace(expected_row, elo=None)


async def test_only_gpu_of_a_judge_is_named_on_the_leaderboards_that_it_bears_on(pool):
    await add_random_submissions(pool, 100)
    await pool.execute("UPDATE evaluations SET outcome = replace(outcome::text, $1, $2)::json", *GPUS)
    default, chosen = [await models.by_model(pool, models.BoardQuery(gpu=gpu)) for gpu in ("", GPUS[1])]
    assert (default.gpu, default.gpus_left_out, default) == (GPUS[1], {}, chosen)
    assert (await models.by_model(pool, models.BoardQuery(problem="algorithmic"))).gpu is None


async def test_activity_counts_a_result_that_is_committed_after_its_minute_was_read(pool):
    activity = Activity(pool)
    await pool.execute(ADD_SUBMISSIONS, 3, 30)
    await pool.execute(ADD_SUBMISSIONS, 5, 61)
    async with pool.acquire() as db, db.transaction():
        await db.execute(ADD_SUBMISSIONS, 2, 0)
        assert [minute.done for minute in await activity.last_hour() if minute.done] == [3]
    minutes = await activity.last_hour()
    assert (len(minutes), [minute.done for minute in minutes if minute.done]) == (60, [3, 2])
