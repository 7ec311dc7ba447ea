"""An operator can monitor the judge through commands and metrics."""

import json
import uuid

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from fjudge.client import ApiError
from tests.support.problems import ADDER, SUM, fresh, write_problem
from tests.support.stack import eventually, free_port


def cli_json(stack, *arguments):
    done = stack.cli(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def parse_metrics(text):
    return {
        (s.name, *s.labels.values()): s.value for family in text_string_to_metric_families(text) for s in family.samples
    }


def test_queue_reports_the_depth_and_age_of_its_backlog(stack, agent):
    waiting = agent.submit("research/example-rmsnorm", "pass")
    eventually(lambda: "no worker serves" in agent.get(waiting.id).message)
    stack.sql("UPDATE jobs SET created_at = now() - interval '1 hour' WHERE queue LIKE 'eval.gpu%'")
    (queue,) = [each for each in cli_json(stack, "queues") if each["queue"].startswith("eval.gpu") and each["waiting"]]
    assert (queue["waiting"], queue["slots"], queue["oldest_waiting_s"] // 600) == (1, 0, 6)
    scraped = parse_metrics(stack.http(stack.token).get("/metrics").text)
    assert (scraped["fjudge_jobs", queue["queue"], "waiting"], scraped["fjudge_ready",]) == (1, 1)
    agent.cancel(waiting.id)


def test_actions_are_logged_without_secrets(stack):
    made = cli_json(stack, "tokens", "create", "logged", "--per-day", 5)
    assert cli_json(stack, "tokens", "revoke", made["id"])["revoked_at"]
    assert stack.cli("workers", "drain", "nobody").returncode == 1
    log = cli_json(stack, "actions", "--limit", 3)
    assert [(each["path"].split("/")[-1], each["status"]) for each in log] == [
        ("drain", 404),
        ("revoke", 200),
        ("tokens", 201),
    ]
    assert "logged" in log[2]["subject"] and made["token"] not in str(log)


def test_only_an_error_can_be_retried(stack, agent):
    scored = agent.wait(agent.submit(SUM, ADDER).id)
    with pytest.raises(ApiError, match="only a submission that ended in `error`"):
        stack.admin.retry(scored.id)
    assert [(step.state, step.tries) for step in stack.admin.timeline(scored.id)] == [("done", 1)] * 3


@pytest.mark.parametrize("service", ["gateway", "judge", "workspace"])
@pytest.mark.long
def test_service_has_metrics_liveness_and_readiness(stack, service):
    def status(path):
        try:
            return http.get(path).status_code
        except httpx.TransportError:
            return None

    port = free_port()
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
        nowhere = f"amqp://x:y@127.0.0.1:{free_port()}/"
        with stack.extra(service, FJUDGE_METRICS_PORT=str(port), FJUDGE_BROKER_URL=nowhere) as cut_off:
            eventually(lambda: "broker link is down" in cut_off.log())
            assert (status("/healthz"), status("/readyz"), status("/other")) == (200, 503, 404)
        with stack.extra(service, FJUDGE_METRICS_PORT=str(port)) as extra:
            eventually(lambda: status("/readyz") == 200)
            assert parse_metrics(http.get("/metrics").text)["fjudge_ready",] == 1
            extra.process.terminate()
            assert extra.process.wait(60) == 0


def test_broken_problems_and_the_problem_list_follow_a_build_and_a_new_version(stack, tmp_path):
    def broken_count_and_statuses():
        statuses = {problem.id: problem.status for problem in stack.admin.problems()}
        count = parse_metrics(stack.http(stack.token).get("/metrics").text)["fjudge_broken_problems",]
        return count == list(statuses.values()).count("broken") and statuses[problem]

    folder = tmp_path / f"p{uuid.uuid4().hex[:8]}"
    with stack.frozen("compiler"):
        problem = stack.load(write_problem(folder, files={"chk.cc": fresh("no program\n")}))
        assert eventually(broken_count_and_statuses) == "preparing"
    stack.admin.wait(stack.admin.submit(problem, ADDER).id)
    assert eventually(broken_count_and_statuses) == "broken"
    stack.load(write_problem(folder))
    assert eventually(broken_count_and_statuses) in ("preparing", "ready")
