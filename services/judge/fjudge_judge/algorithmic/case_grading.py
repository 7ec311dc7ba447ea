"""Grades a solution on its cases. The solution runs in one jail, and the checker or interactor in another."""

import asyncio
import contextlib
import fcntl
import functools
import io
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from fjudge.errors import TransientError
from fjudge.kinds.algorithmic.jobs import GradeInput, GradeResult
from fjudge.kinds.algorithmic.spec import CaseSpec
from fjudge.records import CaseResult
from fjudge.sandbox import Jail, Sink
from fjudge.sandbox.spec import MIB
from fjudge.worker import deltas
from fjudge.worker.context import JobContext
from fjudge_judge.algorithmic import elf, jails, verdicts
from fjudge_judge.algorithmic.reruns import CaseExecution, execute_with_reruns

_STDERR = Sink(64 * MIB, keep_bytes=64 * 1024)
_INTERACTIVE_STDERR = replace(_STDERR, limit_bytes=MIB)
_SHORT_JOB_MS = 60_000
_MIN_PIPE_BYTES = 64 * 1024


async def grade(job: GradeInput, context: JobContext) -> GradeResult:
    """Grade the job's cases, on several cores if some are idle. Return their results in the job's order."""
    solution = await deltas.fetch(job.solution, context.files, context.folder / "solution")
    helper = await context.files.fetch(job.helper)
    files = {name: await context.files.fetch(blob) for name, blob in job.files.items()}
    results: dict[int, CaseResult] = {}

    async def grade_on_core(core: int, cases: Iterator[tuple[int, CaseSpec]]) -> None:
        output = context.folder / f"output-{core}"
        output.touch()
        async with (
            context.sandbox.open(jails.jail_spec(core, (solution,))) as solution_jail,
            context.sandbox.open(jails.jail_spec(core, (helper, output, *set(files.values())))) as helper_jail,
        ):
            runner = _CaseRunner(solution_jail, helper_jail, solution, helper, files, output)
            execute = runner.run_with_interactor if job.interactive else runner.run_with_checker
            for index, case in cases:
                results[index] = await execute_with_reruns(functools.partial(execute, case))

    short = sum(case.time_ms for case in job.cases) <= _SHORT_JOB_MS
    await context.distribute(list(enumerate(job.cases)), grade_on_core, short=short)
    return GradeResult(tuple(results[index] for index in range(len(job.cases))))


@dataclass(frozen=True)
class _CaseRunner:
    """Executes one case at a time in a pair of jails that share a core."""

    solution_jail: Jail
    helper_jail: Jail
    solution: Path
    helper: Path
    files: Mapping[str, Path]
    output: Path

    async def run_with_checker(self, case: CaseSpec) -> CaseExecution:
        """Run the solution and then, if it ended cleanly, the checker on its output."""
        await self.helper_jail.ready()  # otherwise setting up that jail would use the solution's time
        solution = await self.solution_jail.run(
            replace(
                jails.solution_command(self.solution, case, address_space_bytes=case.memory_bytes),
                stdin=self.files[case.input],
                stdout=Sink(jails.OUTPUT_LIMIT_BYTES, self.output),
                stderr=_STDERR,
            )
        )
        with_grace = verdicts.apply_cpu_grace(solution)
        if not with_grace.clean:
            binary_fits = self._loaded_bytes < case.memory_bytes
            result = verdicts.failed_solution_result(solution, case.memory_bytes, binary_fits)
            return CaseExecution(verdicts.with_details(result, solution, None), starved=solution.was_starved())
        command = jails.helper_command(self.helper, self.files, case, interactive=False)
        checker = await jails.run_helper(self.helper_jail, command, interactive=False, output=self.output)
        result = verdicts.with_details(verdicts.helper_result(checker), solution, checker)
        return CaseExecution(result, over_time=with_grace != solution, starved=checker.was_starved())

    async def run_with_interactor(self, case: CaseSpec) -> CaseExecution:
        """Run the solution and the interactor together, connected by two pipes.

        Neither is killed when the other ends. The survivor runs until it finds a pipe closed or exceeds a limit.
        """
        await self.solution_jail.ready()
        await self.helper_jail.ready()
        with _pipe() as (from_solution, to_interactor), _pipe() as (from_interactor, to_solution):
            solution_command = replace(
                jails.solution_command(self.solution, case),
                stdin=from_interactor,
                stdout=to_interactor,
                stderr=_INTERACTIVE_STDERR,
            )
            interactor_command = replace(
                jails.helper_command(self.helper, self.files, case, interactive=True),
                stdin=from_solution,
                stdout=to_solution,
            )
            async with asyncio.TaskGroup() as group:
                interactor_task = group.create_task(self.helper_jail.run(interactor_command))
                solution_task = group.create_task(self.solution_jail.run(solution_command))
        interactor = interactor_task.result()
        solution = solution_task.result()
        with_grace = verdicts.apply_cpu_grace(solution)
        result = verdicts.interaction_result(with_grace, interactor, case.memory_bytes)
        return CaseExecution(
            verdicts.with_details(result, solution, interactor),
            over_time=with_grace != solution,
            starved=solution.was_starved(interactor) or interactor.was_starved(solution),
        )

    @functools.cached_property
    def _loaded_bytes(self) -> int:
        return elf.loaded_bytes(self.solution)


@contextlib.contextmanager
def _pipe() -> Iterator[tuple[io.FileIO, io.FileIO]]:
    read_end, write_end = os.pipe()
    with io.FileIO(read_end, "r") as reader, io.FileIO(write_end, "w") as writer:
        # Linux gives small pipes to a user who holds too many. A solution that batches its queries would hang on one.
        if fcntl.fcntl(reader, fcntl.F_GETPIPE_SZ) < _MIN_PIPE_BYTES:
            raise TransientError("this user has used up its pipe buffers; raise the sysctl fs.pipe-user-pages-soft")
        yield reader, writer
