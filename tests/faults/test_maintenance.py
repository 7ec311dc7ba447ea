"""Garbage collection, retention, backup and restore."""

import asyncio
import time

import pytest

from fjudge import api
from fjudge.client import ApiError, Client
from fjudge.records import Blob, Bucket
from fjudge.store import Store
from fjudge_gateway.db import small_sources
from tests.support.binaries import submit_and_store
from tests.support.problems import ADDER, CHECKER, SUM, fresh, too_large_for_the_database, write_problem
from tests.support.stack import Stack, eventually


def stored(stack, bucket):
    """Return whether each file of the bucket is in the trash, keyed by digest."""
    listing = asyncio.run(Store(stack.settings("gateway")["FJUDGE_STORE_URL"]).listing(bucket))
    return {each.blob.digest: each.trashed for each in listing}


def digest(text):
    return Blob.of_bytes(Bucket.HIDDEN, text.encode()).digest


def upload(stack, bucket, text):
    assert stack.http(stack.token).put(f"/api/v1/files/{bucket}/{digest(text)}", content=text).status_code == 204


def collect(client):
    time.sleep(0.01)  # wait out the grace period
    return client.collect_garbage()


def test_unused_files_are_trashed_then_deleted_and_the_rest_stay(stack, agent):
    with stack.without("judge"):
        submission, source, _ = submit_and_store(stack, agent)
    result, orphan = agent.wait(submission.id), fresh("")
    upload(stack, "hidden", orphan)
    assert stored(stack, Bucket.ARTIFACTS)

    collect(stack.admin)
    assert stored(stack, Bucket.HIDDEN)[digest(orphan)] is True
    assert collect(stack.admin).deleted_bytes > 100_000
    assert digest(orphan) not in stored(stack, Bucket.HIDDEN)
    assert stored(stack, Bucket.ARTIFACTS) == {}
    assert (agent.get(result.id), agent.source(result.id)) == (result, source.encode())
    with stack.without("judge"), stack.extra("judge", FJUDGE_WORK_DIR=str(stack.data / "cold")):
        assert agent.wait(agent.submit(SUM, source).id).score == 100


def test_binary_that_waits_for_a_judge_is_kept(stack, agent):
    with stack.without("judge"):
        submission, _, _ = submit_and_store(stack, agent)
        for _ in range(3):
            collect(stack.admin)
    assert agent.wait(submission.id).score == 100


def test_file_that_is_taken_into_use_as_it_is_trashed_survives(stack, agent):
    source = too_large_for_the_database(fresh(ADDER))
    with stack.frozen("compiler"):
        submission = agent.submit(SUM, source)
        # Imitate a garbage collector that found the file unused just before the submission.
        store = Store(stack.settings("gateway")["FJUDGE_STORE_URL"])
        (late,) = (s for s in asyncio.run(store.listing(Bucket.SUBMISSIONS)) if s.blob.digest == digest(source))
        asyncio.run(store.discard(late))
        for _ in range(2):
            collect(stack.admin)
    assert agent.wait(submission.id).score == 100
    assert agent.source(submission.id) == source.encode()


def test_sources_of_any_size_are_judged_and_downloaded_and_only_large_ones_are_in_the_store(stack, agent):
    largest_small = fresh(ADDER).ljust(small_sources.MAX_BYTES)
    sources = [largest_small, too_large_for_the_database(fresh(ADDER))]
    # This many make a body that the gateway reads to its disk, and that takes several statements.
    fillers = [api.NewSubmission(SUM, fresh("").ljust(8000), generated=False) for _ in range(140)]
    batch = agent.submit_many([*fillers, *(api.NewSubmission(SUM, source) for source in sources)])
    *_, filler, small, large = batch.items
    assert [result.score for result in agent.wait_many([small.id, large.id])] == [100, 100]
    assert [agent.source(each.id).decode() for each in (small, large, filler)] == [*sources, fillers[-1].source]
    assert [digest(source) in stored(stack, Bucket.SUBMISSIONS) for source in sources] == [False, True]


def test_damaged_source_in_the_database_is_not_downloaded(stack, agent):
    (submission,) = agent.submit_many([api.NewSubmission(SUM, fresh(""), generated=False)]).items
    stack.sql("UPDATE small_sources SET content = 'damaged' WHERE submission = $1", submission.id)
    with pytest.raises(ApiError, match="is missing"):
        agent.source(submission.id)


def test_retention_drops_old_sources_and_versions_but_no_result(stack, agent, tmp_path):
    old_input, old_source, new_source = fresh("1 2 "), too_large_for_the_database(fresh(ADDER)), fresh(ADDER)
    stack.import_problems(write_problem(tmp_path / "aging", files={"testdata/1.in": old_input}))
    old = agent.wait(agent.submit("algorithmic/aging", old_source).id)
    small = [api.NewSubmission("algorithmic/aging", text, generated=False) for text in (fresh(""), new_source)]
    old_small = [each.id for each in agent.wait_many([each.id for each in agent.submit_many(small).items])]
    stack.import_problems(write_problem(tmp_path / "aging"))
    new = agent.wait(agent.submit("algorithmic/aging", new_source).id)
    age = "UPDATE evaluations SET finished_at = finished_at - interval '8 days' WHERE submission = ANY($1)"
    stack.sql(age, [old.id, *old_small])
    stack.sql("UPDATE problem_versions SET created_at = created_at - interval '8 days'")
    for _ in range(2):
        collect(stack.admin)
    assert agent.source(old.id) == old_source.encode()
    assert digest(old_input) in stored(stack, Bucket.HIDDEN)

    with stack.extra("gateway", FJUDGE_KEEP_DAYS="7") as gateway, Client(gateway.url, stack.token) as operator:
        for _ in range(2):
            collect(operator)
    for submission_id in (old.id, *old_small):
        with pytest.raises(ApiError) as gone:
            agent.source(submission_id)
        assert gone.value.status == 410
    assert not stack.sql("SELECT FROM small_sources WHERE submission = ANY($1)", old_small)
    assert digest(old_source) not in stored(stack, Bucket.SUBMISSIONS)
    assert digest(old_input) not in stored(stack, Bucket.HIDDEN)
    assert (agent.get(old.id).score, agent.get(old.id).cases) == (100, old.cases)
    assert agent.source(new.id) == new_source.encode()
    assert digest("1 2\n") in stored(stack, Bucket.HIDDEN)


def test_missing_test_file_is_an_error_and_importing_again_restores_it(stack, agent, tmp_path):
    content = fresh("1 2 ")
    stack.import_problems(write_problem(tmp_path / "holed", files={"testdata/1.in": content}))
    store = Store(stack.settings("gateway")["FJUDGE_STORE_URL"])
    for _ in range(2):
        (file,) = (s for s in asyncio.run(store.listing(Bucket.HIDDEN)) if s.blob.digest == digest(content))
        asyncio.run(store.discard(file))
    result = agent.wait(agent.submit("algorithmic/holed", ADDER).id)
    assert (result.state, result.score, result.problem_fault) == ("error", None, True)
    assert digest(content) in stack.admin.get(result.id).detail

    stack.import_problems(tmp_path / "holed")
    assert agent.wait(agent.submit("algorithmic/holed", ADDER).id).score == 100


@pytest.mark.long
def test_backup_of_a_running_judge_restores_everything(stack, tmp_path):
    token, backup = stack.new_token(), tmp_path / "judge.tar"
    with Client(stack.url, token) as agent:
        done = agent.wait(agent.submit(SUM, fresh(ADDER)).id)
        with stack.without("judge"):
            unfinished = agent.submit(SUM, too_large_for_the_database(fresh(ADDER)))
            eventually(lambda: "judge queue" in agent.get(unfinished.id).message)
            assert stack.cli("backup", backup, "--data", stack.data).returncode == 0
    assert backup.stat().st_mode & 0o077 == 0
    assert "not empty" in stack.cli("restore", backup, "--data", stack.data).stderr

    (tmp_path / "cut.tar").write_bytes(backup.read_bytes()[:-30_000])
    assert "not a whole backup" in stack.cli("restore", tmp_path / "cut.tar", "--data", tmp_path / "data").stderr
    restored = stack.cli("restore", backup, "--data", tmp_path / "data")
    assert restored.returncode == 0, restored.stderr
    with Stack(tmp_path / "data") as second, Client(second.url, token) as agent:
        assert agent.get(done.id) == done
        assert agent.source(done.id).startswith(ADDER.encode())
        assert agent.wait(unfinished.id).score == 100
        assert agent.source(unfinished.id).startswith(ADDER.encode())
        later = agent.wait(agent.submit(SUM, fresh(ADDER)).id)
        assert (later.score, later.number > unfinished.number) == (100, True)


def test_gateway_refuses_a_store_that_belongs_to_another_database(stack):
    stack.sql("CREATE DATABASE stranger")
    url = stack.settings("gateway")["FJUDGE_DATABASE_URL"].replace("/fjudge?", "/stranger?")
    with stack.extra("gateway", FJUDGE_DATABASE_URL=url) as gateway:
        assert gateway.process.wait(90) == 1
        assert "another database's files" in gateway.log()


def test_damaged_stored_file_is_reported_by_backup_and_fixed_by_repair(stack, tmp_path):
    content = fresh("1 2 ")
    folder = write_problem(tmp_path / "rotten", files={"testdata/1.in": content})
    stack.import_problems(folder)
    store, blob = Store(stack.settings("gateway")["FJUDGE_STORE_URL"]), Blob.of_bytes(Bucket.HIDDEN, content.encode())
    asyncio.run(store.put(blob, b"7" * blob.size))
    done = stack.cli("backup", tmp_path / "judge.tar", "--data", stack.data)
    assert (done.returncode, blob.digest in done.stderr, (tmp_path / "judge.tar").exists()) == (1, True, True)
    assert stack.cli("problems", "import", folder, "--repair").returncode == 0
    assert asyncio.run(store.read(blob)) == content.encode()


def test_lost_checker_binary_is_built_again(stack, agent, tmp_path):
    folder = write_problem(tmp_path / "unchecked", files={"chk.cc": fresh(CHECKER) + f'char salt[] = "{tmp_path}";'})
    before = stored(stack, Bucket.CHECKERS)
    stack.import_problems(folder)
    eventually(lambda: agent.problem("algorithmic/unchecked").status == "ready")
    store = Store(stack.settings("gateway")["FJUDGE_STORE_URL"])
    for _ in range(2):
        listing = asyncio.run(store.listing(Bucket.CHECKERS))
        (binary,) = (s for s in listing if s.blob.digest not in before and s.blob.size > 100_000)
        asyncio.run(store.discard(binary))
    assert agent.wait(agent.submit("algorithmic/unchecked", ADDER).id).score == 100
