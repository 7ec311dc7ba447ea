"""Makes a batch's leaderboards and heat maps, with the names of their files."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import msgspec

from fjudge import api
from fjudge.kinds.gpu_models import model_name
from fjudge.reports import by_problem, exports, gpus, leaderboard
from fjudge.reports.attempts import Attempt
from fjudge.reports.checks import FindingsByVersion
from fjudge.reports.scope import Options


class Leaderboards:
    """The leaderboard that some options ask for, and one for each isolation, kind and GPU that it leaves out."""

    def __init__(self, attempts: Sequence[Attempt], options: Options, findings: FindingsByVersion) -> None:
        self._attempts = attempts
        self._findings = findings
        self.files: dict[str, bytes] = {}
        self.main = self._add_kinds("", options)
        if any(attempt.isolation == "in_process" for attempt in attempts):
            self._add_kinds("-in-process", dataclasses.replace(options, isolation="in_process"))

    def _add_kinds(self, suffix: str, options: Options) -> api.Leaderboard:
        board = self._add_gpus(suffix, options)
        if board.kinds_left_out:
            for kind in (*board.kinds, *board.kinds_left_out):
                self._add_gpus(f"{suffix}-{kind}", dataclasses.replace(options, kind=kind))
        return board

    def _add_gpus(self, suffix: str, options: Options) -> api.Leaderboard:
        board = self._add(suffix, options)
        if board.gpu and board.gpus_left_out:
            for gpu in (board.gpu, *board.gpus_left_out, gpus.NO_GPU):
                self._add(f"{suffix}-gpu-{model_name(gpu)}", dataclasses.replace(options, gpu=gpu))
        return board

    def _add(self, suffix: str, options: Options) -> api.Leaderboard:
        ranking = leaderboard.rank(self._attempts, options, self._findings)
        self.files[f"leaderboard{suffix}.json"] = msgspec.json.format(msgspec.json.encode(ranking.board))
        self.files.update(_exports(f"leaderboard{suffix}", ranking.board))
        with contextlib.suppress(by_problem.TooManyCells):
            self.files.update(_exports(f"heat-map{suffix}", by_problem.heat_map(ranking, "score_at_1")))
        return ranking.board


def _exports(stem: str, report: exports.Report) -> Iterator[tuple[str, bytes]]:
    for extension in exports.WRITERS[type(report)]:
        yield f"{stem}.{extension}", exports.export(report, extension).encode()
