"""The OpenAPI document's example requests work on a real stack, and its errors are those that the stack gives."""

import uuid

import pytest

from fjudge_gateway.http.openapi import example_requests
from tests.support.challenge import in_hours
from tests.support.documented import undocumented_statuses


class Examples:
    """Sends the example of an operation, with the operator's token."""

    def __init__(self, stack):
        self.http = stack.http(stack.token)
        self.document = self.http.get("/api/v1/openapi.json").json()
        self.operations = {
            operation["operationId"]: (method, path, operation)
            for path, methods in self.document["paths"].items()
            for method, operation in methods.items()
        }
        self.sent = set()

    def send(self, operation_id, path=None, http=None, **changes):
        """Return the response's JSON, if it has any. `path` and `changes` replace example parameters and fields."""
        method, template, operation = self.operations[operation_id]
        values = {each["name"]: each["example"] for each in operation["parameters"] if each["in"] == "path"}
        body = {}
        for media_type, media in list(operation.get("requestBody", {}).get("content", {}).items())[:1]:
            example = media["example"] | changes if changes else media["example"]
            body = {"json" if media_type == "application/json" else "content": example}
        response = (http or self.http).request(method, template.format_map(values | (path or {})), **body)
        assert response.is_success, response.text
        self.sent.add(operation_id)
        return response.json() if response.headers.get("Content-Type") == "application/json" else None

    def response(self, operation_id):
        """Return the example of the operation's response on success."""
        _, _, operation = self.operations[operation_id]
        return next(iter(operation["responses"].values()))["content"]["application/json"]["example"]


@pytest.fixture
def examples(stack):
    return Examples(stack)


@pytest.fixture
def own_round(examples):
    """The name of a round with the example's settings. It is closed afterwards, since the stack is shared."""
    path = {"name": f"round-{uuid.uuid4().hex[:8]}"}
    examples.send("put_round", path)
    yield path["name"]
    examples.send("put_round", path, closes_at=in_hours(-1).isoformat())


def test_every_example_request_is_accepted(stack, examples, own_round, receiver):
    send = examples.send
    token = send("create_token")
    send("set_quota", {"id": token["id"]})
    agent = stack.http(token["token"])

    submissions = [send("submit", http=agent), *send("submit_many", http=agent)["items"]]
    send("cancel_many", ids=[submission["id"] for submission in submissions])
    to_rejudge = send("submit", source="?")["id"]  # which ends soonest, as a compile error
    send("wait_many", ids=[to_rejudge])
    stack.admin.wait(to_rejudge)
    send("discard_rejudge", {"id": send("start_rejudge")["id"]})
    send("delete_webhook", {"id": send("create_webhook", url=receiver.origin)["id"]})

    run = {"id": send("start_run", http=agent)["id"]}
    stack.admin.cancel(send("add_version", run, agent)["development"]["id"])
    send("end_run", run, agent)
    episode = {"id": send("start_episode", http=agent)["id"]}
    assert send("call_tool", episode, agent)["tool"] == "bash"
    send("close_episode", episode, agent)

    stack.admin.cancel(send("enter", http=agent, round=own_round)["submissions"][0]["id"])
    send("put_team", {"name": own_round}, tokens=[token["id"]])
    entry = {"id": send("enter", http=agent, round=own_round, archive=None)["id"]}
    send("download_instance", entry, agent)
    send("upload_solution", entry, agent)
    stack.admin.cancel(send("finish_entry", entry, agent)["submissions"][0]["id"])

    import_example_manifest(examples)
    send("amend_problem")
    send("amend_problem", settings={"timeout": None})
    for operation_id in ("get_problem", "get_statement", "get_public_file", "get_manifest", "get_manifest_file"):
        send(operation_id)
    assert {name for name, (_, _, each) in examples.operations.items() if "requestBody" in each} <= examples.sent


def import_example_manifest(examples):
    examples.send("upload_file")
    checker = example_requests.MANIFEST.files["chk.cc"]
    examples.http.put(f"/api/v1/files/{checker.bucket}/{checker.digest}", content=example_requests.CHECKER)
    assert examples.send("find_missing_files")["items"] == []
    return examples.send("add_problem")["id"]


@pytest.mark.long
@pytest.mark.quiet
def test_the_examples_earn_the_scores_that_they_should(stack, examples):
    """The example entry is left out, because the solvers' packages are not in the tests' package index."""
    send = examples.send
    result = stack.admin.wait(send("submit")["id"])
    shown = examples.response("get_submission")
    assert result.score == shown["score"]
    assert [case.verdict for case in result.cases] == [case["verdict"] for case in shown["cases"]]
    train_call = send("add_version", {"id": send("start_run")["id"]})["development"]
    assert stack.admin.wait(train_call["id"]).passed
    echo = "#include <iostream>\nint main() { int n; std::cin >> n; std::cout << n + %d; }"
    problem = import_example_manifest(examples)
    assert [stack.admin.wait(stack.admin.submit(problem, echo % error).id).score for error in (0, 1)] == [100, 0]


def test_a_status_that_the_document_lacks_is_noticed(stack, examples):
    assert stack.http().get("/api/v1/team").status_code == 401
    metrics = examples.http.get("/metrics").text
    assert undocumented_statuses(examples.document, metrics) == []
    del examples.document["paths"]["/api/v1/team"]["get"]["responses"]["401"]
    assert undocumented_statuses(examples.document, metrics) == ["GET /api/v1/team 401"]
