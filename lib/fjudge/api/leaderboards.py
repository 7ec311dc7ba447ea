"""The leaderboards of models and of runs, and the heat maps and comparisons that are made from them.

Tables and pages explain a column with the description of its field here, so each is written for a leaderboard's reader.
"""

import datetime
from typing import Annotated, Literal

from msgspec import Struct

from fjudge.api.basics import Isolation, NetworkAccess, doc
from fjudge.api.problems import Finding

MAX_K = 10_000  # the most attempts that a figure can be asked for

# FrontierCS's two ways to build a leaderboard. `by_model` counts a missing attempt or problem as 0. `avg_scores` leaves
# it out, and averages the variants of a task first.
Convention = Literal["by_model", "avg_scores"]
# The ways of playing. Responses give them as plain text, so that an older client can read one that is added later.
Play = Literal["single", "episode", "episode_with_evaluations", "run"]
# The figures that a heat map or a comparison can show.
Figure = Literal["score_at_1", "avg_at_k", "score_at_k", "pass_at_1", "pass_at_k"]


class Estimate(Struct, frozen=True):
    """A value with its 95% confidence interval. `low` and `high` are null if there is too little data."""

    value: Annotated[float, doc("The figure itself.")]
    low: Annotated[float | None, doc("The lower end of its 95% confidence interval.")] = None
    high: Annotated[float | None, doc("The upper end of that interval.")] = None
    attempts: Annotated[
        int | None, doc("How many scored attempts a row's figure rests on, over all of its problems.")
    ] = None


class BoardWarning(Struct, frozen=True):
    """Something that a reader must know before trusting a leaderboard."""

    code: Annotated[str, doc("What it is about, such as `few_attempts`. Later releases may add codes.")]
    text: Annotated[str, doc("The warning as plain text. Every form of the leaderboard has these same words.")]


class Column(Struct, frozen=True):
    """A column of a leaderboard's table."""

    field: Annotated[str, doc("The field of a row that the column shows.")]
    heading: Annotated[str, doc("Its heading, such as `avg@5`.")]
    unit: Annotated[str, doc("`score`, `rate` (from 0 to 1) or `rating` for a figure; else `count` or `text`.")]
    meaning: Annotated[str, doc("What the column means, as plain text.")]


_Date = Annotated[datetime.date, doc("The UTC date on which the leaderboard was computed.")]
_Model = Annotated[str, doc("The model, as its submitter named it.")]
_RowLabel = Annotated[
    str, doc("The row's name in charts: its model and harness, its episodes' terms, and its owner if that is needed.")
]
_Gpu = Annotated[str | None, doc("The one model of GPU whose results count, beside those that used no GPU.")]
_GpusLeftOut = Annotated[dict[str, int], doc("For each other GPU, how many results are only on its leaderboard.")]
_ModelsLeftOut = Annotated[list[str], doc("The models of rows that are left out, as they were judged on other GPUs.")]
_ProblemsOnOtherGpus = Annotated[list[str], doc("The problems that are left out, as they were judged on other GPUs.")]
_Findings = Annotated[
    dict[str, list[Finding]],
    doc("What the problem check found in each problem that is included or void. A message can quote hidden data."),
]
_VoidLeftOut = Annotated[
    dict[str, list[str]],
    doc("For each problem, the versions whose results are left out, since a finding voids their scores."),
]
_Unchecked = Annotated[list[str], doc("The included problems that have a version which has not been checked yet.")]
_Summary = Annotated[str, doc("What is ranked, as a caption.")]
_Warnings = Annotated[list[BoardWarning], doc("What is left out, and what else can mislead a reader.")]
_Columns = Annotated[list[Column], doc("The columns of the leaderboard's table, with what each means.")]
_Notes = Annotated[list[str], doc("The conventions that the figures follow, as plain text.")]


class LeaderboardRow(Struct, frozen=True, kw_only=True):
    """The results of one model, harness and owner. An owner is one token, or several that an operator has merged.

    Episodes share a row only if they had the same network access and number of evaluations. The score and pass figures
    are computed for each problem, and then averaged.
    """

    model: _Model
    harness: Annotated[str | None, doc("The agent framework that ran the model, if one was named.")]
    problems: Annotated[int, doc("How many problems the figures are averaged over.")]
    score_at_1: Annotated[Estimate | None, doc("The score of the first attempt.")]
    avg_at_5: Annotated[Estimate | None, doc("The mean score of the first five attempts, whatever `k` is.")]
    score_at_5: Annotated[Estimate | None, doc("The best score of the first five attempts, whatever `k` is.")]
    pass_at_1: Annotated[Estimate | None, doc("How often the first attempt scores above 0 or, if a patch, passes.")]
    pass_at_5: Annotated[Estimate | None, doc("How often any of the first five attempts does so, whatever `k` is.")]
    elo: Annotated[
        Estimate | None,
        doc("A Bradley-Terry rating with a mean of 1200. Each problem is one game between each pair of rows."),
    ]
    attempts: Annotated[int, doc("All attempts, with or without a score.")]
    zeros: Annotated[int, doc("Attempts that were judged and earned 0.")]
    not_generated: Annotated[int, doc("Attempts for which the model gave no solution. They count as 0.")]
    problem_faults: Annotated[
        int, doc("Attempts whose score a failing checker, or an interrupted episode, may have lowered.")
    ]
    errors: Annotated[int, doc("Attempts that ended in `error`. They have no score, and no figure counts them.")]
    judging: Annotated[int, doc("Attempts that are still being judged. No figure counts them.")]
    owners: Annotated[list[str], doc("The names of the tokens that submitted the attempts.")]
    owner_ids: Annotated[list[str], doc("The ids of those tokens.")] = []
    absent: Annotated[int, doc("How many problems only other rows have attempted.")] = 0
    cancelled: Annotated[int, doc("Attempts that their own agent cancelled. They count as 0.")] = 0
    on_other_gpus: Annotated[int, doc("Attempts at its problems that ran on other GPUs. No figure counts them.")] = 0
    id: Annotated[str, doc("Names the row in a comparison. It is the same on every board that has the row.")] = ""
    label: _RowLabel = ""
    avg_at_k: Annotated[Estimate | None, doc("The mean score of the first `k` attempts.")] = None
    score_at_k: Annotated[Estimate | None, doc("The best score of the first `k` attempts.")] = None
    pass_at_k: Annotated[
        Estimate | None, doc("How often any of the first `k` attempts scores above 0 or, if a patch, passes.")
    ] = None
    network_access: Annotated[
        NetworkAccess | None,
        doc(
            "What its episodes' workspaces could reach: `none`, the operator's `allowlist`, or the `open` network, "
            "from which published tests can be fetched. Only episodes have it."
        ),
    ] = None
    evaluations: Annotated[
        int, doc("How many times each episode could be judged before its final submission. Its best score counts.")
    ] = 0
    without_gpu: Annotated[
        int, doc("Scored episodes on GPU tasks whose workspaces had no GPU to test on. The figures count them.")
    ] = 0


class Leaderboard(Struct, frozen=True, kw_only=True):
    """A ranking of models, ordered by `score_at_1`."""

    date: _Date
    convention: Annotated[Convention, doc("Which of FrontierCS's two conventions the figures follow.")]
    versions: Annotated[dict[str, list[str]], doc("For each problem, the versions on which attempts were judged.")]
    items: Annotated[list[LeaderboardRow], doc("The rows, best first.")]
    isolation: Annotated[
        Isolation, doc("`in_process` if it ranks the attempts that ran in an evaluator's process, else all the others.")
    ] = "isolated"
    in_process_left_out: Annotated[
        int, doc("How many attempts of the ranked kinds and ways of playing are only on the `in_process` leaderboard.")
    ] = 0
    gpu: _Gpu = None
    gpus_left_out: _GpusLeftOut = {}
    models_left_out: _ModelsLeftOut = []
    problems_on_other_gpus: _ProblemsOnOtherGpus = []
    k: Annotated[int, doc("The number of attempts in `avg_at_k`, `score_at_k` and `pass_at_k`.")] = 5
    kinds: Annotated[list[str], doc("The kinds of problem that are ranked: one, unless a mix was asked for.")] = []
    kinds_left_out: Annotated[dict[str, int], doc("For each other kind, how many attempts are left out.")] = {}
    plays: Annotated[list[str], doc("The ways of playing that are ranked: one, unless a mix was asked for.")] = []
    plays_left_out: Annotated[
        dict[str, int], doc("For each other way of playing, how many attempts at the ranked kinds are left out.")
    ] = {}
    findings: _Findings = {}
    void_left_out: _VoidLeftOut = {}
    unchecked: _Unchecked = []
    summary: _Summary = ""
    warnings: _Warnings = []
    columns: _Columns = []
    notes: _Notes = []


class BoardRow(Struct, frozen=True, kw_only=True):
    """The runs of one model, harness and owner. An owner is one token, or several that an operator has merged."""

    model: _Model
    harness: Annotated[str, doc("The agent framework that ran the model.")]
    tasks: Annotated[int, doc("How many tasks the figures are averaged over.")]
    counted: Annotated[int, doc("Ended runs, except `errors`, `judging` and those that an operator cancelled.")]
    passes: Annotated[int, doc("How many of the counted runs passed.")]
    pass_rate: Annotated[float | None, doc("The share of a task's runs that passed, averaged over the tasks.")]
    interval: Annotated[tuple[float, float] | None, doc("The 95% confidence interval of `pass_rate`.")]
    mean_score: Annotated[float | None, doc("The mean score of a task's runs, averaged over the tasks.")]
    endings: Annotated[dict[str, int], doc("How many runs ended in each way.")]
    errors: Annotated[int, doc("Runs whose final version got no score. No figure counts them.")]
    problem_faults: Annotated[int, doc("Failed runs on which the task's own code failed.")]
    owners: Annotated[list[str], doc("The ids of the tokens that started the runs.")]
    judging: Annotated[int, doc("Runs whose final version is still being judged. No figure counts them.")]
    running: Annotated[int, doc("Runs that have not ended.")]
    date: Annotated[datetime.date, doc("The date of the latest run.")]
    absent: Annotated[int, doc("How many of the tasks have no ended run. Each counts as a fail.")] = 0
    on_other_gpus: Annotated[int, doc("Runs on the `tasks` that ran on other GPUs. No figure counts them.")] = 0
    label: _RowLabel = ""


class Board(Struct, frozen=True):
    """The leaderboard of runs on paper tasks, ordered by pass rate."""

    date: _Date
    items: Annotated[list[BoardRow], doc("The rows, best first.")]
    tasks: Annotated[list[str], doc("The ids of the tasks over which every row is averaged.")] = []
    gpu: _Gpu = None
    gpus_left_out: _GpusLeftOut = {}
    models_left_out: _ModelsLeftOut = []
    problems_on_other_gpus: _ProblemsOnOtherGpus = []
    versions: Annotated[dict[str, list[str]], doc("For each task that has runs, the versions that they used.")] = {}
    findings: _Findings = {}
    void_left_out: _VoidLeftOut = {}
    unchecked: _Unchecked = []
    summary: _Summary = ""
    warnings: _Warnings = []
    columns: _Columns = []
    notes: _Notes = []


class HeatMapCell(Struct, frozen=True, gc=False):
    """One row's figure on one problem."""

    value: Annotated[float, doc("The figure.")]
    attempts: Annotated[int, doc("How many scored attempts it rests on. With none, the convention has counted a 0.")]


class HeatMap(Struct, frozen=True, kw_only=True):
    """One figure for each row of a leaderboard, on each problem. A row's cells average to its figure."""

    board: Annotated[Leaderboard, doc("The leaderboard, with its warnings.")]
    figure: Annotated[Column, doc("The figure that the cells show.")]
    problems: Annotated[list[str], doc("The problems' ids, with the highest mean figure first.")]
    cells: Annotated[
        list[list[HeatMapCell | None]],
        doc("For each of the board's `items`, a cell for each of `problems`. Null where the row leaves a problem out."),
    ]
    summary: Annotated[str, doc("What is shown, as a caption.")]
    notes: _Notes


class ProblemGap(Struct, frozen=True, kw_only=True):
    """Two rows' figures on one problem."""

    problem: Annotated[str, doc("The problem's id.")]
    first: Annotated[HeatMapCell, doc("The first row's figure.")]
    second: Annotated[HeatMapCell, doc("The second row's figure.")]
    difference: Annotated[float, doc("The first row's figure less the second's.")]
    contribution: Annotated[float, doc("The problem's part of the mean difference. These add up to it.")]


class Comparison(Struct, frozen=True, kw_only=True):
    """Two rows of a leaderboard, compared on each problem that both count."""

    board: Annotated[Leaderboard, doc("The leaderboard, with its warnings.")]
    figure: Annotated[Column, doc("The figure that is compared.")]
    first: Annotated[LeaderboardRow, doc("The first row.")]
    second: Annotated[LeaderboardRow, doc("The second row.")]
    difference: Annotated[
        Estimate | None,
        doc(
            "The mean of the first row's figure less the second's, with a paired t interval. There is no interval "
            "unless the differences vary. Null if the rows share no problem."
        ),
    ]
    significant: Annotated[bool, doc("Whether there is an interval, and it excludes 0.")]
    wins: Annotated[int, doc("The number of problems on which the first row's figure is higher.")]
    ties: Annotated[int, doc("The number on which the figures are equal.")]
    losses: Annotated[int, doc("The number on which the second row's figure is higher.")]
    problems: Annotated[list[ProblemGap], doc("The problems that both rows count, with the largest gap first.")]
    unpaired: Annotated[list[str], doc("The problems that only one of the rows counts. They are left out.")]
    summary: Annotated[str, doc("The result, in words.")]
    notes: _Notes
