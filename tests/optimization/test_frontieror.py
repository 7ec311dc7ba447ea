"""The judge serves the routes and fields that FrontierOR's toolkit reads."""

import datetime
import io
import zipfile

from fjudge import api
from fjudge.kinds.optimization import example_round
from fjudge_gateway.challenge import rounds
from tests.support.challenge import in_hours, solver
from tests.support.stack import eventually

BASE = "/frontieror/api/v1"
SCHEMA = '{\r\n  "limit": <int>  // not JSON\r\n}'


def wait_for_result(http, submission_id):
    return eventually(
        lambda: (
            (seen := http.get(f"{BASE}/submissions/{submission_id}").json())["status"] in ("completed", "failed")
            and seen
        )
    )


def test_toolkit_can_download_problems_and_submit_to_the_main_track(new_round, http):
    files = {"instance_schema.txt": SCHEMA, "checker/table.txt": "1"}
    contest = new_round(2, {"checker": "checker/feasibility_check.py"}, files)
    me = http.get(f"{BASE}/me").json()
    assert (me["team"]["track"], me["round"]["status"], me["stage"]["status"]) == ("main", "open", "active")
    first, _ = (each for each in http.get(f"{BASE}/problems?details=1").json() if each["slug"] in contest.slugs)
    assert (first["slug"], first["objective"], first["instance_schema"]) == (contest.slugs[0], "maximize", SCHEMA)
    assert first["checker_archive"] and "properties" in first["solution_json_schema"]
    own = f"{BASE}/problems/{first['slug']}"
    assert (
        zipfile.ZipFile(io.BytesIO(http.get(f"{own}/checker").content)).read("feasibility_check.py").decode()
        == first["checker"]
    )
    (instance,) = http.get(f"{own}/instances").json()
    assert (instance["time_limit_s"], http.get(f"{own}/instances/{instance['id']}").json()) == (10, {"limit": 10})
    assert [image["id"] for image in http.get(f"{BASE}/images").json()["images"]] == ["python-3.14"]

    form = {
        "files": {"file": contest.entry(solver("assert limit < 7320")).archive},
        "data": {"docker_image": "python-3.14"},
    }
    assert f"missing {contest.slugs[1]}/solve.py" in http.post(f"{BASE}/main/submissions", **form).json()["error"]
    made = http.post(f"{BASE}/main/submissions?acknowledge_missing=1", **form).json()
    result = wait_for_result(http, made["id"])
    assert (result["status"], result["score"], [each["score"] for each in result["problems"]]) == (
        "completed",
        0.25,
        [0.5, 0],
    )
    assert [tuple(each.values()) for each in result["problems"][0]["instances"]] == [
        *(
            ("tiny", "public", None, None),
            ("private_1", "private", 1, None),
            ("private_2", "private", 0, "runtime_error"),
        )
    ]
    assert http.get(f"{BASE}/me").json()["submissions_left_today"] == me["submissions_left_today"] - 1 == 3


def test_problems_of_every_opened_round_are_listed_between_rounds_and_after(new_round, stack, http):
    past = new_round(opens_at=in_hours(-2), closes_at=in_hours(-1))
    coming = new_round(opens_at=in_hours(1))
    coming.change(problems=[*coming.problems, *past.problems])

    def listed(client):
        slugs = [problem["slug"] for problem in client.get(f"{BASE}/problems?details=1").json()]
        return [slug for slug in slugs if slug in (*past.slugs, *coming.slugs) or slug.startswith("example-")]

    assert listed(http) == listed(stack.http(stack.token)) == past.slugs
    assert http.get(f"{BASE}/me").json()["stage"]["name"] != "examples"
    coming.change(opens_at=in_hours(0))
    assert listed(http) == [*past.slugs, *coming.slugs]


def test_example_round_is_current_only_while_the_operator_has_none():
    def round_(name, status, opens_at):
        return api.Round(name=name, status=status, opens_at=opens_at, problems=[])

    example = round_("examples", "open", example_round.OPENS_AT)
    assert rounds.current([example]) == example
    for status, hours in (("scheduled", 1), ("open", -1), ("closed", -1)):
        own = round_("week-1", status, in_hours(hours))
        assert rounds.current([example, own]) == own
    reopened = round_("examples", "open", in_hours(0))
    assert rounds.current([round_("week-1", "closed", in_hours(-1)), reopened]) == reopened


def test_released_problem_can_be_read_without_a_token_but_not_its_files(new_round, stack, http):
    contest = new_round(config={"checker": "checker/feasibility_check.py"}, opens_at=in_hours(1))
    (slug,) = contest.slugs
    own, anyone = f"{BASE}/problems/{slug}", stack.http()
    hidden, unknown = anyone.get(own), anyone.get(f"{BASE}/problems/unknown")
    assert (hidden.status_code, hidden.text.replace(slug, "unknown")) == (404, unknown.text)

    contest.change(opens_at=in_hours(0))
    with_token = http.get(own).json()
    assert "own secret" in with_token.pop("checker") and with_token.pop("checker_archive") is False
    assert anyone.get(own).json() == with_token
    for path in (f"{BASE}/problems", f"{own}/instances", f"{own}/instances/tiny", f"{own}/checker"):
        assert anyone.get(path).status_code == 401


def test_entry_is_queued_for_the_toolkit_until_its_first_instance_starts(new_round, stack, agent):
    contest, http = new_round(), stack.http(stack.token)
    with stack.frozen("judge"):
        first, second = (agent.enter(contest.entry(solver("import time; time.sleep(8)"))) for _ in range(2))
        eventually(lambda: agent.entry(second.id).state == "running")  # the compiler has looked at its archive
        seen = [http.get(f"{BASE}/submissions/{entry.id}").json() for entry in (first, second)]
        agent.cancel(second.submissions[0].id)
    # The toolkit prints "Running" for any total, and "Starting" for a progress with nothing ahead.
    for each in seen:
        assert each["status"] == "pending"
        assert not each["progress"] or (each["progress"]["instances_total"] == 0 and each["progress"]["ahead"])
    assert seen[1]["progress"]["ahead"] >= 1
    started = eventually(
        lambda: (now := http.get(f"{BASE}/submissions/{first.id}").json())["status"] != "pending" and now
    )
    agent.cancel(first.submissions[0].id)
    assert (started["status"], started["progress"]["instances_total"]) == ("running", 3)


def test_toolkit_can_submit_to_the_self_hosted_track(new_round, stack, self_hosted):
    new_round()
    own = f"{BASE}/self-hosted/submissions"
    with stack.http(stack.new_token(team=self_hosted)) as http:
        assert http.get(f"{own}/current").status_code == 404
        assert http.post(f"{own}/{http.post(own).json()['id']}/finish").json() == {"queued": False}
        made = http.post(own).json()
        place = f"{own}/{made['id']}/instances/{made['instances'][0]['id']}"
        limit = http.post(place).json()["limit"]
        assert http.put(f"{place}/solution", json={"x": limit, "objective_value": limit}).json() == {
            "submission_closed": False
        }
        first, second = http.get(f"{own}/current").json()["instances"]
        assert first["submitted_at"] and datetime.datetime.fromisoformat(first["upload_deadline"]).tzinfo
        assert (second["submitted_at"], second["upload_deadline"]) == (None, None)
        assert http.post(f"{own}/{made['id']}/finish").json() == {"queued": True}
        assert wait_for_result(http, made["id"])["score"] == 0.5
