"""A stack, with the large problems, results and episodes that several scenarios share."""

import functools
import os
import uuid

import msgspec

from fjudge import api
from fjudge.records import CaseResult, Outcome, Verdict
from tests.support import challenge, papers
from tests.support.copies import OWN_SOURCE, with_copies
from tests.support.problems import write_problem

MIB = 1 << 20
WIDE = "\U0001f600"  # one such character makes Python store a whole string in four bytes per character
# Makes $2 copies of the submission $1, in the group $5. Each has the outcome $3, and $8 cases with the result $4.
# Their models are named $6 followed by a number below $7.
_COPIES = with_copies(
    OWN_SOURCE | {"group_id": "$5", "model": "$6 || n % $7"},
    dict.fromkeys(("score", "score_unbounded"), "100 * random()")
    | {"verdict": "'partial'", "outcome": "$3", "provenance": "'[]'", "finished_at": "now()"},
)
_COPY_SUBMISSION = f"""{_COPIES}, cased AS (
        INSERT INTO cases (evaluation, position, result)
        SELECT id, position, $4 FROM copies, generate_series(1, $8) position
    )
    SELECT submission AS id FROM copies"""


class Site:
    """Creates each piece of shared data on a stack when it is first used."""

    def __init__(self, stack, folder):
        self.stack = stack
        self.folder = folder

    def token(self, **options):
        return self.stack.new_token(uuid.uuid4().hex, **options)

    @functools.cached_property
    def problem(self):
        return self.stack.load(write_problem(self.folder / "plain"))

    @functools.cached_property
    def large_file(self):
        """A JSON instance of 80 MiB."""
        return b'{"limit": 1, "notes": "%s"}' % (os.urandom(MIB // 2).hex().encode() * 80)

    @functools.cached_property
    def round(self):
        """An open round on a problem whose instances and checker data are `large_file`."""
        large = dict.fromkeys(("instances/large.json", "private/self_hosted/limit5510.json"), self.large_file)
        files = large | {"checker/data.json": self.large_file}
        folder = challenge.write_problem(self.folder / "large", {"checker": "checker/feasibility_check.py"}, files)
        return challenge.Round(self.stack, "large", [self.stack.load(folder)], daily_quota=None)

    @functools.cached_property
    def paper(self):
        """The id of a paper task that accepts patches of 64 MiB."""
        task = papers.TASK.format(name="roomy", calls=5).replace("20480", str(64 * MIB))
        return self.stack.load(papers.write_task(self.folder / "roomy", files={"task.toml": task}))

    def self_hosted_entry(self):
        """Enter a new team in the round's self-hosted track. Return its token and the entry's id."""
        team = self.stack.admin.set_team(uuid.uuid4().hex, api.TeamPlan("self_hosted"))
        token = self.token(team=team.name)
        with self.stack.http(token) as http:
            entry = http.post("/api/v1/entries", json={"round": self.round.name}).raise_for_status().json()
        return token, entry["id"]

    def results(self, token, count, cases=0, printed="", message="", group=None, model=None, models=1):
        """Give a token `count` finished submissions, and return their ids.

        One further submission is judged, and these are copies of it in the database, because judging them all would
        take hours. Each has `cases` cases, whose solution and checker both printed `printed`.
        """
        with self.stack.http(token) as http:
            body = {"problem": self.problem, "source": "none", "generated": False}
            first = http.post("/api/v1/submissions", json=body).raise_for_status().json()["id"]
            assert http.get(f"/api/v1/submissions/{first}?wait=60").json()["state"] == "done"
        details = dict.fromkeys(("solution_stderr", "checker_message"), printed)
        case = CaseResult(verdict=Verdict.PARTIAL, cpu_ms=3, wall_ms=4, memory_bytes=MIB, details=details)
        outcome = Outcome(verdict=Verdict.PARTIAL, score=50, score_unbounded=50, message=message)
        outcome_json = msgspec.json.encode(outcome).decode()
        case_json = msgspec.json.encode(case).decode()
        rows = self.stack.sql(_COPY_SUBMISSION, first, count, outcome_json, case_json, group, model, models, cases)
        return [row["id"] for row in rows]

    @functools.cached_property
    def noisy_result(self):
        """The id of a result with the maximum number of cases, each with the maximum of stored output."""
        return self.results(self.token(), 1, cases=10_000, printed="\1" * 400 + "x" * 1600)[0]

    @functools.cached_property
    def long_episode(self):
        """The token and id of a closed episode with 16 tool calls of 6 MiB each."""
        token = self.token()
        with self.stack.http(token) as http:
            episode = start_episode(http, self.problem)
            call = {"tool": "none", "input": {"text": "x" * (6 * MIB)}}
            http.post(f"/api/v1/episodes/{episode}/calls", json=call).raise_for_status()
            http.post(f"/api/v1/episodes/{episode}/close").raise_for_status()
        self.stack.sql(
            """INSERT INTO episode_calls (episode, number, tool, input, result, finished_at)
               SELECT episode, n, tool, input, result, finished_at FROM episode_calls, generate_series(2, 16) n
               WHERE episode = $1""",
            episode,
        )
        return token, episode


def start_episode(http, problem):
    return http.post("/api/v1/episodes", json={"problem": problem, "network": False}).raise_for_status().json()["id"]
