"""Runs a task's own scripts in a jail. The solution runs in the same jail or, if it is isolated, in a second one."""

import asyncio
import contextlib
import functools
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from fjudge.environments import mounting
from fjudge.environments.mounting import JailContents
from fjudge.kinds.research import scoring
from fjudge.kinds.research.jobs import EvaluateInput, EvaluateResult
from fjudge.kinds.research.spec import REPORT_FILES, TASKS_FOLDER
from fjudge.sandbox import Collect, Command, Jail, Sink
from fjudge.sandbox.spec import MIB
from fjudge.worker.context import JobContext
from fjudge_gpu_eval import outputs
from fjudge_gpu_eval.research import poc_review, proxy, results, staging
from fjudge_gpu_eval.research.containers.daemon import Daemon
from fjudge_gpu_eval.research.containers.images import Image
from fjudge_gpu_eval.research.link import Link
from fjudge_gpu_eval.research.results import NOTE_BYTES, NOTE_PATHS, REPORT_PREFIX, JailOutput

_OUTPUT_BYTES = 1024 * MIB
_REPORT_BYTES = 16 * MIB
_ANSWERS = "answers"
_SOLUTION_GRACE_S = 30  # extra time for the solution's jail, so that the evaluator reaches its wall limit first
# These solutions can change the evaluator's live objects in any way, so only a run in its process shows what the
# benchmark's judge would have given. That run has a jail of its own, and gives nothing but `score_upstream`,
# which the submitter does not see.
_UPSTREAM_IN_PROCESS = ("strategy", "multi_strategy")


@dataclass(frozen=True)
class EvaluatorRunner:
    """Runs the evaluator of one job, on cores that the caller has leased."""

    job: EvaluateInput
    context: JobContext
    cores: Sequence[int]
    common: JailContents  # what every jail of the job holds
    images: Mapping[str, Image] = field(default_factory=dict)  # of the task's containers, by name

    async def run_in_process(self, evaluator: JailContents) -> EvaluateResult:
        """Run the evaluator in one jail, where it imports the solution directly."""
        result = await self._run_in_one_jail(evaluator)
        if not result.bug or results.has_positive_score(result) or self.job.spec.proxy == "data":
            return result
        # The solution could have forged the note of a bug, so it counts only if an empty solution causes the same one.
        empty = mounting.write_readable(self.context.folder / "empty", "")
        control = await self._run_in_one_jail(evaluator | JailContents({staging.SOLUTION_MOUNT: empty}))
        return result if control.bug == result.bug else replace(result, bug=None)

    async def run_isolated(self, evaluator: JailContents, solution: JailContents) -> EvaluateResult:
        """Run the evaluator and the solution in two jails. If a claim was refused, find the score that it would get."""
        result, answers = await self._run_in_two_jails(evaluator, solution)
        if result.stopped_by_rule or not (result.corrected or result.broken_rule):
            return result
        spec, unchecked = self.job.spec, result
        if result.corrected and spec.proxy in _UPSTREAM_IN_PROCESS:
            source = JailContents({staging.SOLUTION_MOUNT: evaluator.folders[proxy.SOURCE]})
            unchecked = await self._run_in_one_jail(evaluator | source)
            spec, result = replace(spec, isolation="in_process"), replace(result, upstream_is_hidden=True)
        elif result.corrected:
            saved = mounting.write_readable(self.context.folder / "upstream", answers)
            unchecked, _ = await self._run_in_two_jails(evaluator | JailContents({proxy.UPSTREAM: saved}), solution)
        return replace(result, upstream_score=scoring.bounded_score(spec, unchecked))

    async def _run_in_two_jails(self, evaluator: JailContents, solution: JailContents) -> tuple[EvaluateResult, str]:
        """Return the result, and any answers of the solution that the evaluator's side saved."""
        daemon = self._daemon()
        async with (
            Link(self.context.folder) as link,
            self._open_jail(evaluator | daemon.contents | JailContents({proxy.LINK: link.folder})) as evaluator_jail,
            self._open_jail(solution) as solution_jail,
        ):
            await solution_jail.ready()
            async with asyncio.TaskGroup() as group:
                serving = group.create_task(self._serve_solution(solution_jail, solution, link.listener))
                # The solution shares the containers' cores, and could otherwise make one of them run out of time.
                async with link.pausing(solution_jail), daemon.serving(functools.partial(link.paused, solution_jail)):
                    evaluator_output = await self._run_evaluator(evaluator_jail, evaluator)
                solution_jail.stop()
        solution_output = serving.result()
        result = self._read_result(evaluator_output, solution_output, daemon)
        if result.solution_raised and not solution_output.report.stdout.startswith(proxy.GREETING):
            result = replace(result, stage="set_up")  # the solution's jail failed before any of the solution ran
        if self.job.spec.proxy == "poc":
            result = await poc_review.review(result, daemon)
        answers = evaluator_output.files.get(_ANSWERS)
        return replace(result, notes=(*result.notes, *link.notes)), answers.read_text() if answers else ""

    async def _run_in_one_jail(self, evaluator: JailContents) -> EvaluateResult:
        daemon = self._daemon()
        async with self._open_jail(evaluator | daemon.contents) as jail, daemon.serving():
            output = await self._run_evaluator(jail, evaluator)
        return self._read_result(output, None, daemon)

    def _daemon(self) -> Daemon:
        spec = self.job.spec
        limits = mounting.limits(spec.timeout_s, spec.memory_bytes, len(self.cores))
        return Daemon(self.images, self.context, self.cores, limits)

    def _read_result(self, evaluator: JailOutput, solution: JailOutput | None, daemon: Daemon) -> EvaluateResult:
        daemon.check_not_starved(evaluator.report)
        result = results.read(self.job, self.context.folder, evaluator, solution, daemon.reports)
        return results.with_container_fault(result, *daemon.fault) if daemon.fault else result

    def _open_jail(self, contents: JailContents) -> contextlib.AbstractAsyncContextManager[Jail]:
        egress = mounting.egress(self.context) if self.job.spec.network else None
        return self.context.sandbox.open((contents | self.common).jail_spec(self.cores, egress=egress))

    async def _run_evaluator(self, jail: Jail, contents: JailContents) -> JailOutput:
        spec = self.job.spec
        command = replace(
            self._command(contents, "evaluate", spec.timeout_s, *spec.unpacked),
            stdout=Sink(_OUTPUT_BYTES, self.context.folder / "stdout"),
            stderr=Sink(_OUTPUT_BYTES, self.context.folder / "stderr"),
        )
        report_folders = (f"{TASKS_FOLDER}/{spec.home}", "/work/execution_env")
        report_paths = [f"{folder}/{name}" for folder in report_folders for name in REPORT_FILES]
        reports = {f"{REPORT_PREFIX}{number}": path for number, path in enumerate(report_paths)}
        paths = NOTE_PATHS | reports | {_ANSWERS: proxy.ANSWERS}
        return await self._run_and_collect(jail, command, paths, prefix="evaluate")

    async def _serve_solution(self, jail: Jail, contents: JailContents, listener: io.FileIO) -> JailOutput:
        log = Sink(_OUTPUT_BYTES, keep_bytes=outputs.LOG_BYTES)
        command = self._command(
            contents, "serve", self.job.spec.timeout_s + _SOLUTION_GRACE_S, str(self.job.spec.proxy)
        )
        command = replace(command, stdin=listener, stdout=log, stderr=log, pausable=True)
        return await self._run_and_collect(jail, command, NOTE_PATHS, prefix="serve")

    def _command(self, contents: JailContents, mode: str, wall_s: int, *arguments: str) -> Command:
        spec = self.job.spec
        return Command(
            argv=("/bin/bash", staging.SCRIPT, mode, spec.home, f"{proxy.SOLUTION}.{spec.extension}", *arguments),
            limits=mounting.limits(wall_s, spec.memory_bytes, len(self.cores)),
            files={},
            env=(contents | self.common).variables,
        )

    async def _run_and_collect(self, jail: Jail, command: Command, paths: Mapping[str, str], prefix: str) -> JailOutput:
        """Run a command. Then copy each file of `paths` out of the jail, to `<prefix>-<name>` in the job's folder."""
        copies = {name: self.context.folder / f"{prefix}-{name}" for name in paths}
        collect = tuple(
            Collect(path, NOTE_BYTES if name in NOTE_PATHS else _REPORT_BYTES, copies[name])
            for name, path in paths.items()
        )
        report = await jail.run(replace(command, collect=collect))
        states = zip(paths, report.collected, strict=True)
        return JailOutput(report, {name: copies[name] for name, state in states if state == "ok"})
