"""Which findings make a problem's scores void, given what its jobs report."""

import msgspec
import pytest

from fjudge import api
from fjudge.kinds.algorithmic import probes
from fjudge.kinds.algorithmic.jobs import BUILD, DIAGNOSE, BuildResult, Diagnosis
from fjudge.kinds.algorithmic.probes import ProbedCase, ProbeInput, ProbeResult, Response
from fjudge.kinds.registry import kind_of
from fjudge.problem_check import checking
from fjudge.records import Blob, Bucket
from fjudge_gateway.problems.findings import public_summary
from tests.support import papers
from tests.support.problems import write_problem
from tests.support.tasks import write_task

RIGHT = Response(1, False, "exited with 0", "Ratio: 1", True)
WRONG = Response(0, False, "exited with 1", "", False)
FAILED = Response(0, True, "exited with 3", "", False)


def case(empty=WRONG, garbled=WRONG, answer=RIGHT, blank=False):
    responses = {probes.EMPTY_OUTPUT: empty, probes.GARBLED_OUTPUT: garbled, probes.ANSWER_AS_OUTPUT: answer}
    return ProbedCase(responses, blank)


def load(kind, folder):
    return kind_of(f"{kind}/p").load(f"{kind}/p", folder, ()).problem


@pytest.fixture
def check(tmp_path):
    """A function that checks a problem whose helper responds as its cases say."""

    def run(cases, before_reading=False, hit_limit=False, build=None, **facts):
        files = {f"testdata/{n}.{suffix}": str(n) for n in range(1, len(cases) + 1) for suffix in ("in", "ans")}
        problem = load("algorithmic", write_problem(tmp_path, f"test_count: {len(cases)}\n", files))

        def perform(job):
            if job.action == BUILD.name:
                return build or BuildResult(Blob.of_bytes(Bucket.CHECKERS, b"binary"), "")
            if job.action == DIAGNOSE.name:
                return Diagnosis("exited with 3" if before_reading else None, hit_limit)
            specs = msgspec.json.decode(job.task, type=ProbeInput).cases
            probed = [cases[int(spec.input.removeprefix("testdata/").removesuffix(".in")) - 1] for spec in specs]
            usual = {"hangs": False, "varies": False, "randomness": None, "can_print_ratio": True}
            return ProbeResult(cases=probed, **usual | facts)

        results = {}
        while isinstance(answer := checking.step(problem, results, may_build=False), checking.NextJobs):
            results |= {name: msgspec.json.encode(perform(job)) for name, job in answer.plan.items()}
        return [(finding.level, finding.check, finding.voids_scores) for finding in answer]

    return run


@pytest.mark.parametrize(
    ("cases", "level", "voids"),
    [
        ([case(empty=RIGHT)], "broken", True),
        ([case(garbled=RIGHT)], "broken", True),
        ([case(empty=RIGHT, blank=True)] * 3, "broken", True),
        ([case()] * 24 + [case(empty=RIGHT)] * 26, "broken", True),
        ([case()] * 25 + [case(empty=RIGHT)] * 25, "broken", False),
        ([case(), case(garbled=RIGHT, blank=True)], "broken", False),
        ([case(), case(empty=RIGHT, blank=True)], "warning", False),
        ([case()] * 49 + [case(empty=RIGHT, blank=True)], "warning", False),
    ],
)
def test_credit_for_nothing_voids_scores_only_above_half(check, cases, level, voids):
    assert check(cases) == [(level, "empty_output_scores", voids)]


@pytest.mark.parametrize(
    ("build", "voids"),
    [
        (BuildResult(None, "compilation exceeded: a quoted line", rejected=True), True),
        (BuildResult(None, "compilation exceeded the time limit of 120 s"), False),
        ({"binary": None, "diagnostics": "stored before the cause was"}, False),
    ],
)
def test_failed_build_voids_scores_only_if_the_compiler_refused_the_source(check, build, voids):
    assert check([case()], build=build) == [("broken", "does_not_build", voids)]


def test_helper_that_exceeds_a_limit_on_every_case_voids_no_scores(check):
    failing = [case(FAILED, FAILED, FAILED)]
    assert check(failing, before_reading=True, hit_limit=True) == [("broken", "checker_fails", False)]


def test_failing_helper_voids_scores_only_if_it_fails_on_every_case_before_reading(check):
    failing = case(FAILED, FAILED, FAILED)
    assert check([failing] * 30, before_reading=True) == [("broken", "checker_fails", True)]
    assert check([failing] * 29 + [case()], before_reading=True) == [("broken", "checker_fails", False)]
    assert check([failing] * 30) == [("warning", "checker_fails", False)]


def test_noise_does_not_void_scores(check):
    assert check([case()], varies=True, randomness="time(0)") == [("broken", "not_repeatable", False)]


def test_cases_that_a_hanging_helper_never_saw_count_for_nothing(check):
    assert check([case(empty=RIGHT)] * 10, hangs=True) == [("broken", "empty_output_scores", False)]


def test_check_starts_no_build_that_would_otherwise_wait_for_a_submission(tmp_path):
    gpu_task = load("research", write_task(tmp_path / "gpu", "runtime: {requires_gpu: true}\n"))
    paper_task = load("paper", papers.write_task(tmp_path / "paper"))
    for problem in (gpu_task, paper_task):
        assert isinstance(checking.step(problem, {}, may_build=False), checking.Blocked)
        assert isinstance(checking.step(problem, {}, may_build=True), checking.NextJobs)


def test_summary_for_others_has_neither_the_message_nor_the_name_of_the_check():
    for voids in (False, True):
        (summary,) = public_summary([api.Finding("broken", "secret", "secret", voids)] * 2)
        assert summary.voids_scores == voids
        assert "secret" not in repr(summary)
    assert public_summary([api.Finding("warning", "secret", "secret")]) == []
