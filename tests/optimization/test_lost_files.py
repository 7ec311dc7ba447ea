"""A file that the store has lost is the judge's fault, on every route that sends one.

An optimisation round is used because it reaches all of those routes.
"""

import asyncio
import json
import uuid

import pytest

from fjudge import api
from fjudge.client import ApiError
from fjudge.records import Blob, Bucket
from fjudge.store import Store, StoredFile
from tests.support.challenge import CHECKER
from tests.support.problems import SUM, too_large_for_the_database
from tests.support.stack import log_events

FRONTIEROR = "/frontieror/api/v1"


async def delete(store, blob):
    for trashed in (False, True):
        await store.discard(StoredFile(blob, trashed, written_at=None))


async def damage(store, blob):
    await store.put(blob, bytes(blob.size))


@pytest.mark.parametrize(("lose", "cause"), [(delete, "is missing"), (damage, "is damaged")])
def test_lost_file_is_a_server_error_that_names_it(stack, new_round, self_hosted, lose, cause):
    instance = json.dumps({"limit": 1, "salt": uuid.uuid4().hex})
    checker = f"{CHECKER}# {uuid.uuid4().hex}\n"
    source = too_large_for_the_database(uuid.uuid4().hex)
    files = dict.fromkeys(("instances/tiny.json", "private/self_hosted/limit5510.json"), instance)
    files["checker/feasibility_check.py"] = checker
    round_ = new_round(config={"checker": "checker/feasibility_check.py"}, files=files)
    token = stack.new_token(team=self_hosted)
    client, http = stack.client(token), stack.http(token)
    entry = client.enter(api.NewEntry(round=round_.name))
    submission = http.post("/api/v1/submissions", json={"problem": SUM, "source": source, "generated": False}).json()
    requests = [
        ("GET", f"/api/v1/problems/{round_.problems[0]}/-/files/instances/tiny.json", Bucket.PUBLIC, instance),
        ("GET", f"/api/v1/submissions/{submission['id']}/source", Bucket.SUBMISSIONS, source),
        ("POST", f"/api/v1/entries/{entry.id}/instances/1", Bucket.HIDDEN, instance),
        ("POST", f"{FRONTIEROR}/self-hosted/submissions/{entry.id}/instances/1", Bucket.HIDDEN, instance),
        ("GET", f"{FRONTIEROR}/problems/{round_.slugs[0]}/instances/tiny", Bucket.PUBLIC, instance),
        ("GET", f"{FRONTIEROR}/problems/{round_.slugs[0]}/checker", Bucket.PUBLIC, checker),
        ("GET", f"{FRONTIEROR}/problems/{round_.slugs[0]}", Bucket.PUBLIC, checker),
        ("GET", f"{FRONTIEROR}/problems", Bucket.PUBLIC, checker),
    ]
    store = Store(stack.settings("gateway")["FJUDGE_STORE_URL"])

    for method, path, bucket, content in requests:
        blob = Blob.of_bytes(bucket, content.encode())
        asyncio.run(lose(store, blob))
        answer = http.request(method, path)
        assert (answer.status_code, answer.headers.get("Retry-After")) == (500, None), path
        assert f"{blob.digest} {cause}" in answer.json()["detail"]
        logged = [line for line in log_events(stack.log("gateway")) if line["event"] == "stored file lost"]
        assert any(line["path"] == path and blob.digest in line["cause"] for line in logged)

    # The problem stays released, so later tests that list FrontierOR's problems read its checker.
    asyncio.run(store.put(Blob.of_bytes(Bucket.PUBLIC, checker.encode()), checker.encode()))
    with pytest.raises(ApiError, match=cause):  # an outage would be retried, and would end as Unreachable
        client.source(submission["id"])
    assert client.finish_entry(entry.id).instances[0].due_at is None  # the failed downloads started no clock


def test_unknown_problem_kind_is_a_client_error(stack):
    manifest = {"id": "poetry/a", "statement": "", "limits": {}, "suites": {}, "official_suite": "", "files": {}}
    operator = stack.http(stack.token)
    assert operator.post("/api/v1/problems", json=manifest | {"spec": {}}).status_code == 422
    assert operator.post("/api/v1/submissions", json={"problem": "poetry/a", "source": "x"}).status_code == 404
    assert operator.get("/api/v1/problems/poetry/a").status_code == 404
