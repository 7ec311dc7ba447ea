"""From attempts to a table by model and harness, by FrontierCS's two conventions. An error is never a zero."""

import collections
import datetime
import itertools
import statistics
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from fjudge import api
from fjudge.kinds.registry import kind_of
from fjudge.records import Verdict
from fjudge.reports import estimates

_BEST_OF = 5

type _Attempts = dict[int, Attempt]  # of one model at one problem, by number
type _Figures = tuple[float, ...]  # score@1, avg@5, score@5, pass@1 and pass@5


class Attempt(Struct, frozen=True, kw_only=True):
    """The fields of an `api.Submission` that count."""

    model: str
    harness: str | None = None
    problem: str
    problem_version: str
    owner: str = ""
    attempt: int | None = None
    state: api.State = "done"
    verdict: str | None = None
    score: float | None = None
    score_unbounded: float | None = None
    passed: bool | None = None
    problem_fault: bool = False


def build(attempts: Iterable[Attempt], convention: api.Convention) -> api.Leaderboard:
    """`attempts` are in the order in which they were submitted."""
    given: dict[tuple[str, str], dict[str, list[Attempt]]] = collections.defaultdict(dict)
    for attempt in (attempt for attempt in attempts if attempt.state != "cancelled"):
        given[attempt.model, attempt.harness or ""].setdefault(attempt.problem, []).append(attempt)
    players = [{problem: _numbered(own) for problem, own in given[key].items()} for key in sorted(given)]
    versions: dict[str, set[str]] = collections.defaultdict(set)
    scores: dict[str, dict[int, list[float]]] = collections.defaultdict(dict)
    for place, player in enumerate(players):
        for problem, own in player.items():
            versions[problem].update(attempt.problem_version for attempt in own.values())
            if scored := [each.score_unbounded for each in own.values() if each.score_unbounded is not None]:
                scores[problem][place] = scored
    ratings = estimates.elo(len(players), [scores[problem] for problem in sorted(scores)])
    rows = [_row(player, rating, convention) for player, rating in zip(players, ratings, strict=True)]
    return api.Leaderboard(
        date=datetime.datetime.now(datetime.UTC).date(),
        convention=convention,
        versions={problem: sorted(versions[problem]) for problem in sorted(versions)},
        items=sorted(rows, key=lambda row: (row.score_at_1 is None, -row.score_at_1.value if row.score_at_1 else 0)),
    )


def _numbered(attempts: Sequence[Attempt]) -> _Attempts:
    """Of two with one number the later counts. Those with none take the free numbers in turn."""
    numbered = {attempt.attempt: attempt for attempt in attempts if attempt.attempt is not None}
    free = (number for number in itertools.count() if number not in numbered)
    return numbered | dict(zip(free, (attempt for attempt in attempts if attempt.attempt is None), strict=False))


def _row(
    player: Mapping[str, _Attempts], rating: api.Estimate | None, convention: api.Convention
) -> api.LeaderboardRow:
    groups: dict[str, list[_Figures]] = collections.defaultdict(list)
    for problem, own in player.items():
        if figures := _figures(own, convention):
            groups["/".join(problem.split("/")[:3]) if convention == "avg_scores" else problem].append(figures)
    columns = [[statistics.fmean(each[n] for each in group) for group in groups.values()] for n in range(5)]
    every = [attempt for own in player.values() for attempt in own.values()]
    missing = sum(attempt.verdict == Verdict.NOT_GENERATED for attempt in every)
    return api.LeaderboardRow(
        model=every[0].model,
        harness=every[0].harness,
        problems=len(groups),
        score_at_1=estimates.mean(columns[0]),
        avg_at_5=estimates.mean(columns[1]),
        score_at_5=estimates.mean(columns[2]),
        pass_at_1=estimates.rate(columns[3]),
        pass_at_5=estimates.rate(columns[4]),
        elo=rating,
        attempts=len(every),
        zeros=sum(attempt.score == 0 and not attempt.problem_fault for attempt in every) - missing,
        not_generated=missing,
        problem_faults=sum(attempt.problem_fault and attempt.state == "done" for attempt in every),
        errors=sum(attempt.state == "error" for attempt in every),
        judging=sum(attempt.state in ("queued", "running") for attempt in every),
        owners=sorted({attempt.owner for attempt in every}),
    )


def _figures(own: _Attempts, convention: api.Convention) -> _Figures | None:
    """None if the problem is left out."""
    first = own.get(0)
    if first and first.score is None:
        return None
    if convention == "by_model" and (first is None or first.verdict == Verdict.NOT_GENERATED):
        return None
    counted = [attempt for attempt in map(own.get, range(_BEST_OF)) if attempt is None or attempt.score is not None]
    points = [_points(attempt) if attempt else 0.0 for attempt in counted]
    passes = [float(_passes(attempt)) if attempt else 0.0 for attempt in counted]
    return points[0], statistics.fmean(points), max(points), passes[0], max(passes)


def _points(attempt: Attempt) -> float:
    return (attempt.score_unbounded if kind_of(attempt.problem).ranks_unbounded else attempt.score) or 0.0


def _passes(attempt: Attempt) -> bool:
    return bool(attempt.score) if attempt.passed is None else attempt.passed
