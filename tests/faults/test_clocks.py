import json

from fjudge import api
from tests.support.challenge import SELF_HOSTED_LIMITS, Round, write_problem
from tests.support.stack import eventually


def test_clocks_and_uploads_outlast_a_restart_and_garbage_collection(stack, tmp_path):
    contest = Round(stack, "clocks", [stack.load(write_problem(tmp_path / "timed"))])
    with stack.agent(team=stack.admin.set_team("clocks", api.TeamPlan("self_hosted")).name) as member:
        entry = member.enter(api.NewEntry(round=contest.name))
        member.download_instance(entry.id, "1")
        solution = {"x": SELF_HOSTED_LIMITS[0], "objective_value": SELF_HOSTED_LIMITS[0]}
        before = member.upload_solution(entry.id, "1", json.dumps(solution).encode()).instances
        stack.kill("postgres")
        stack.kill("gateway")
        eventually(stack.is_ready)
        for _ in range(2):
            stack.admin.collect_garbage()
        member.download_instance(entry.id, "1")
        assert member.entry(entry.id).instances == before
        assert member.entry(member.finish_entry(entry.id).id, wait_s=100).score == 0.5
