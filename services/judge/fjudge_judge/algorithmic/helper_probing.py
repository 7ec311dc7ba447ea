"""Runs a checker or an interactor on synthetic outputs, so that the problem check can report how it behaves."""

import asyncio
import contextlib
import hashlib
import random
import re
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from fjudge.errors import TransientError
from fjudge.kinds.algorithmic import probes
from fjudge.kinds.algorithmic.probes import ProbedCase, ProbeInput, ProbeResult, Response
from fjudge.kinds.algorithmic.spec import CaseSpec
from fjudge.sandbox import Jail, Limit
from fjudge.worker.context import JobContext
from fjudge_judge.algorithmic import jails, verdicts

GARBLED = b"garbled -7 1e999 " + random.Random(0).randbytes(200)
# Each function makes an output from the content of the case's answer file.
_OUTPUTS: dict[str, Callable[[bytes], bytes]] = {
    probes.EMPTY_OUTPUT: lambda _: b"",
    probes.TRUNCATED_OUTPUT: lambda answer: answer[: len(answer) // 2],
    probes.GARBLED_OUTPUT: lambda _: GARBLED,
    probes.ANSWER_AS_OUTPUT: lambda answer: answer,
}
_MAX_STALLS = 2
_RANDOMNESS = re.compile(rb"random_device|_clock\s*::\s*now|\btime\s*\(\s*(?:0|NULL|nullptr)\s*\)|\bgetpid\s*\(")
_COMMENTS = re.compile(rb"//[^\n]*|/\*.*?\*/", re.DOTALL)


class _Execution(NamedTuple):
    response: Response
    printed_digest: bytes
    stalled: bool


@dataclass(frozen=True)
class _Prober:
    jail: Jail
    helper: Path
    interactive: bool
    files: Mapping[str, Path]
    output: Path

    async def try_output(self, case: CaseSpec, content: bytes) -> _Execution:
        """Run the helper. An interactor reads the output as the solution's side of the dialogue."""
        self.output.write_bytes(content)
        command = jails.helper_command(self.helper, self.files, case, self.interactive)
        report = await jails.run_helper(self.jail, command, self.interactive, self.output)
        if report.was_starved():
            raise TransientError("something outside the judge took the checker's core")
        without_dialogue = replace(report, stdout=b"") if self.interactive else report
        result = verdicts.with_details(verdicts.helper_result(without_dialogue), report, without_dialogue)
        printed_digest = hashlib.sha256(report.stdout + report.stderr).digest()
        return _Execution(Response.of(result), printed_digest, stalled=report.exceeded in (Limit.CPU, Limit.WALL))


async def probe(job: ProbeInput, context: JobContext) -> ProbeResult:
    """Run the helper on each case with each synthetic output, and search its source."""
    source = _COMMENTS.sub(b"", (await context.files.fetch(job.source)).read_bytes())
    cases: list[ProbedCase] = []
    on_answers: list[_Execution] = []
    stalls = 0
    async with _open_prober(job, context) as prober:
        for case in job.cases:
            answer = prober.files[case.answer].read_bytes()
            executions = {name: await prober.try_output(case, make(answer)) for name, make in _OUTPUTS.items()}
            cases.append(ProbedCase({name: each.response for name, each in executions.items()}, not answer.strip()))
            on_answers.append(executions[probes.ANSWER_AS_OUTPUT])
            stalls += sum(each.stalled for each in executions.values())
            if stalls >= _MAX_STALLS:
                break  # probing every case of a helper that hangs would take an hour
    randomness = _RANDOMNESS.search(source)
    return ProbeResult(
        cases=cases,
        hangs=stalls >= _MAX_STALLS,
        varies=job.repeat and await _varies(job, context, on_answers),
        randomness=randomness.group().decode() if randomness else None,
        can_print_ratio=b"Ratio" in source,
    )


async def _varies(job: ProbeInput, context: JobContext, on_answers: list[_Execution]) -> bool:
    """Give the helper the answer files again, and return whether it prints anything else this time."""
    await asyncio.sleep(1)  # so that a helper which takes its seed from the clock, in seconds, gets a new one
    async with _open_prober(job, context) as prober:
        for case, first in zip(job.cases, on_answers, strict=False):
            if not first.stalled:
                second = await prober.try_output(case, prober.files[case.answer].read_bytes())
                if second.printed_digest != first.printed_digest:
                    return True
    return False


@contextlib.asynccontextmanager
async def _open_prober(job: ProbeInput, context: JobContext) -> AsyncIterator[_Prober]:
    helper = await context.files.fetch(job.helper)
    files = {name: await context.files.fetch(blob) for name, blob in job.files.items()}
    output = context.folder / "output"
    output.touch()
    output.chmod(0o644)
    mounted = (helper, output, *set(files.values()))
    async with context.lease() as (core,), context.sandbox.open(jails.jail_spec(core, mounted)) as jail:
        yield _Prober(jail, helper, job.interactive, files, output)
