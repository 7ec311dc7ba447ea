"""The leaderboard of runs: a row for each model, harness and owner, averaged over a set of tasks."""

import asyncio
import collections
import datetime
from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, get_args

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import any_, func, literal, select

from fjudge import api
from fjudge.api.basics import doc
from fjudge.reports import explanations
from fjudge.reports.attempts import Player
from fjudge.reports.checks import Checks, Version, by_problem
from fjudge.reports.estimates import wilson
from fjudge.reports.gpus import GpuChoice, GpuUse, UnknownGpu
from fjudge_gateway.db import compose, fetch, tables
from fjudge_gateway.db.database import Pool
from fjudge_gateway.db.paging import AnySelect
from fjudge_gateway.leaderboards.filters import (
    AllProblems,
    Gpu,
    Merge,
    Names,
    Owner,
    check_row_count,
    findings_of,
    merged_owners,
    refusing,
    split_names,
)
from fjudge_gateway.problems.catalog import is_under
from fjudge_gateway.refusal import Invalid, NotFound

_CURRENT_VERSIONS = """
    SELECT problem, version FROM problems p JOIN problem_versions v ON v.id = p.version_id WHERE p.id = ANY($1)"""


class BoardQuery(Struct, frozen=True, forbid_unknown_fields=True):
    problem: Annotated[api.Label | None, doc("Count only this task. Give either this or `tasks`.")] = None
    owner: Owner = None
    tasks: Annotated[
        Names,
        doc("The tasks to average over, as ids or prefixes separated by commas. By default, all that any row has run."),
    ] = ""
    merge: Merge = ""
    gpu: Gpu = ""
    all_problems: AllProblems = False


class _CurrentVersion(Struct, frozen=True):
    problem: str
    version: str


class _RunGroup(Struct, frozen=True, gc=False):
    """Runs that differ only in their times and scores, with the official result of their final versions."""

    model: str
    harness: str
    owner: str
    problem: str
    version: str  # of the problem, on which the final versions were judged, or else the runs started
    ending: api.Ending | None
    cancelled_by: api.Role | None
    at: datetime.datetime  # the latest time at which one of the runs started or ended
    state: api.State | None  # of the final versions' evaluations; None if there is no final version
    runs: int  # how many runs the group has
    total_score: float
    passed: bool | None
    problem_fault: bool | None
    gpu: str | None

    @property
    def is_counted(self) -> bool:
        """Whether the runs count: they have ended, no operator cancelled them, and any final version has a score."""
        return self.ending is not None and self.cancelled_by != "operator" and self.state in (None, "done")


async def board(pool: Pool, query: BoardQuery) -> api.Board:
    """Compute the leaderboard of runs, over the tasks that the query names or else over all that any row has run."""
    if query.problem and query.tasks:
        raise Invalid("give either problem or tasks", field="tasks")
    named_tasks = [query.problem] if query.problem else await _named_tasks(pool, query.tasks)
    merged = await merged_owners(pool, query.merge)
    groups_by_row: dict[Player, list[_RunGroup]] = collections.defaultdict(list)
    versions: set[Version] = set()

    def assign_to_rows(groups: list[_RunGroup]) -> None:
        for group in groups:
            player = group.model, group.harness, "" if group.owner in merged else group.owner
            groups_by_row[player].append(group)
            versions.add((group.problem, group.version))
        check_row_count(len(groups_by_row))

    selected = compose.to_sql(_select_runs(named_tasks, query.owner))
    await fetch.scan(pool, _RunGroup, *selected, batch_size=1000, consume=assign_to_rows)
    not_run = list(set(named_tasks) - {problem for problem, _ in versions})
    current = await fetch.rows(pool, _CurrentVersion, _CURRENT_VERSIONS, not_run)
    tasks_not_run = {(each.problem, each.version) for each in current}
    checks = Checks(versions | tasks_not_run, await findings_of(pool, versions | tasks_not_run), query.all_problems)
    with refusing(UnknownGpu, "gpu"):
        return await asyncio.to_thread(_compute_board, groups_by_row, named_tasks, tasks_not_run, checks, query.gpu)


def _compute_board(
    groups_by_row: dict[Player, list[_RunGroup]],
    named_tasks: list[str],
    tasks_not_run: set[Version],
    checks: Checks,
    gpu: str,
) -> api.Board:
    use = GpuUse()
    for player, groups in groups_by_row.items():
        groups[:] = [_unless_void(group, checks) for group in groups if group.problem not in checks.void_problems]
        for group in groups:
            if group.gpu:
                use.add(player, group.problem, group.gpu, group.runs)
    gpus = GpuChoice(use, gpu)
    kept = {
        player: groups
        for player in sorted(groups_by_row)
        if (groups := [group for group in groups_by_row[player] if not gpus.leaves_out(player, group.problem)])
    }
    ranked = [group for groups in kept.values() for group in groups if group.cancelled_by != "operator"]
    tasks = sorted(
        set(named_tasks or (group.problem for group in ranked)) - gpus.problems_left_out - checks.void_problems
    )
    versions = {(group.problem, group.version) for group in ranked if not gpus.is_other(group.gpu)}
    included = versions | (tasks_not_run - checks.void_versions)
    rows = [_compute_row(groups, tasks, gpus) for groups in kept.values()]
    rows.sort(key=lambda row: (row.pass_rate is None, -(row.pass_rate or 0), -(row.mean_score or 0)))
    return explanations.explain_runs(
        api.Board(
            date=datetime.datetime.now(datetime.UTC).date(),
            items=rows,
            tasks=tasks,
            gpu=gpus.gpu,
            gpus_left_out=gpus.gpus_left_out,
            models_left_out=gpus.models_left_out(kept),
            problems_on_other_gpus=sorted(gpus.problems_left_out),
            versions=by_problem(versions),
            findings=checks.findings(included),
            void_left_out=checks.left_out,
            unchecked=checks.unchecked(included),
        )
    )


def _unless_void(group: _RunGroup, checks: Checks) -> _RunGroup:
    """Return runs on a void version of a mended task as if an operator had cancelled them, and others as they are."""
    if (group.problem, group.version) in checks.void_versions:
        return replace(group, cancelled_by="operator", gpu=None)
    return group


def _select_runs(tasks: list[str], owner: str | None) -> AnySelect:
    """Select a `_RunGroup` for each set of similar runs. Empty `tasks` means all tasks, and no `owner` all owners."""
    runs = tables.runs
    groups = tables.groups
    evaluations = tables.evaluations
    versions = tables.problem_versions
    grouping_columns = [
        *runs.c["model", "harness", "problem", "ending", "cancelled_by"],
        *evaluations.c["state", "problem_fault", "gpu"],
        groups.c.owner,
        versions.c.version,
        compose.raw("(outcome ->> 'passed')::boolean").label("passed"),
    ]
    statement = (
        select(
            *grouping_columns,
            func.count().label("runs"),
            func.coalesce(func.sum(evaluations.c.score), 0).label("total_score"),
            func.max(func.coalesce(runs.c.ended_at, runs.c.created_at)).label("at"),
        )
        .join_from(runs, groups, groups.c.id == runs.c.id)
        .outerjoin(evaluations, (evaluations.c.submission == runs.c.result) & evaluations.c.official)
        .join(versions, versions.c.id == func.coalesce(evaluations.c.version_id, runs.c.version_id))
        .group_by(*grouping_columns)
    )
    if tasks:
        statement = statement.where(runs.c.problem == any_(literal(tasks)))
    if owner:
        statement = statement.where(groups.c.owner == owner)
    return statement


async def _named_tasks(pool: Pool, names: str) -> list[str]:
    """Return the ids of the paper tasks that `names` gives, each by its id or by a prefix of it."""
    problem_id = tables.problems.c.id
    tasks: set[str] = set()
    for name in split_names(names):
        matching = select(problem_id).where(
            func.starts_with(problem_id, compose.raw("'paper/'")), is_under(problem_id, name)
        )
        ids = await fetch.values(pool, str, *compose.to_sql(matching))
        if not ids:
            raise NotFound(f"there is no paper task {name!r}", field="tasks")
        tasks.update(ids)
    return sorted(tasks)


def _count_runs(groups: Iterable[_RunGroup]) -> int:
    return sum(group.runs for group in groups)


def _pass_rate(groups: Sequence[_RunGroup]) -> float:
    return _count_runs(group for group in groups if group.passed) / _count_runs(groups)


def _mean_score(groups: Sequence[_RunGroup]) -> float:
    return sum(group.total_score for group in groups) / _count_runs(groups)


def _compute_row(groups: Sequence[_RunGroup], tasks: Collection[str], gpus: GpuChoice) -> api.BoardRow:
    """Compute one row from its runs, giving each task the same weight.

    A task with no ended run is a fail. A task that has ended runs, none of which count, is left out.
    """
    counted = [group for group in groups if group.is_counted and not gpus.is_other(group.gpu)]
    by_task = collections.defaultdict(list)
    for group in counted:
        by_task[group.problem].append(group)
    absent = len(set(tasks) - {group.problem for group in groups if group.ending})
    task_count = len(by_task) + absent
    pass_rate = interval = mean_score = None
    if task_count:
        pass_rate = sum(map(_pass_rate, by_task.values())) / task_count
        mean_score = sum(map(_mean_score, by_task.values())) / task_count
        # Kish's effective sample size, since a run weighs less the more runs its task has.
        trials = task_count**2 / (absent + sum(1 / _count_runs(task_groups) for task_groups in by_task.values()))
        interval = wilson(pass_rate * trials, trials)
    endings = collections.Counter[str | None]()
    states = collections.Counter[str | None]()
    for group in groups:
        endings[group.ending] += group.runs
        states[group.state] += group.runs
    return api.BoardRow(
        model=groups[0].model,
        harness=groups[0].harness,
        tasks=task_count,
        absent=absent,
        counted=_count_runs(counted),
        passes=_count_runs(group for group in counted if group.passed),
        pass_rate=pass_rate,
        interval=interval,
        mean_score=mean_score,
        endings={ending: endings[ending] for ending in get_args(api.Ending)},
        errors=states["error"] + states["cancelled"],
        problem_faults=_count_runs(group for group in counted if group.problem_fault),
        owners=sorted({group.owner for group in groups}),
        judging=states["queued"] + states["running"],
        running=endings[None],
        date=max(group.at for group in groups).date(),
        on_other_gpus=_count_runs(group for group in groups if gpus.is_other(group.gpu)),
    )
