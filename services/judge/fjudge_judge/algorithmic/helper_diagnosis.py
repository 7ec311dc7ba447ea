"""Decides whether a checker or an interactor is broken: whether it fails on every case, whatever the output.

Submissions to a problem with a broken helper end in `error`, and leaderboards omit them. A submission must not be able
to turn its zero into an error. So the diagnosis uses no submission, and in case of doubt the helper counts as working.
"""

import io
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from fjudge.errors import TransientError
from fjudge.kinds.algorithmic.jobs import Diagnosis, HelperInput
from fjudge.records import Verdict
from fjudge.sandbox import Command, Jail, Report
from fjudge.worker.context import JobContext
from fjudge_judge.algorithmic import helper_probing, jails, verdicts

_SYNTHETIC_OUTPUTS = (b"", helper_probing.GARBLED, b"0\n" * 100_000, b"1\n" * 100_000)
_TESTLIB_SIGNATURE = b"Checker must end with quit or quitf call."  # a string that testlib compiles into a binary
# At start-up a testlib checker reads the output to its end, in order to skip a byte order mark. If those reads return
# only the mark and then end-of-file, it reads again only when the checker's own code looks at the output.
_TESTLIB_STARTUP_READS = (b"\xef\xbb\xbf", b"")
_SENTINEL = b"0\n"


class _Failure(NamedTuple):
    description: str
    hit_limit: bool


async def diagnose(job: HelperInput, context: JobContext) -> Diagnosis:
    """Report the helper's failure on the first case if it fails on all of them, whatever the output."""
    helper = await context.files.fetch(job.helper)
    output = context.folder / "output"
    output.touch()
    output.chmod(0o644)
    is_testlib_checker = not job.interactive and _TESTLIB_SIGNATURE in helper.read_bytes()
    startup_reads = _TESTLIB_STARTUP_READS if is_testlib_checker else ()
    failures = []
    for case in job.cases:
        files = {name: await context.files.fetch(job.files[name]) for name in (case.input, case.answer)}
        command = jails.helper_command(helper, files, case, job.interactive)
        mounted = (helper, output, *set(files.values()))
        async with context.lease(short=True) as (core,), context.sandbox.open(jails.jail_spec(core, mounted)) as jail:
            tester = _HelperTester(jail, command, job.interactive, output, startup_reads)
            failure = await tester.failure_on_any_output(files[case.answer].read_bytes())
        if not failure:
            return Diagnosis(None)
        failures.append(failure)
    return Diagnosis(failures[0].description, any(failure.hit_limit for failure in failures))


@dataclass(frozen=True)
class _HelperTester:
    """Runs a helper on one case with different outputs. Its methods describe a failure, or return None."""

    jail: Jail
    command: Command
    interactive: bool
    output: Path
    startup_reads: tuple[bytes, ...]  # the reply to each read that the helper makes before it looks at the output

    async def failure_on_any_output(self, answer: bytes) -> _Failure | None:
        """Describe the helper's failure, if it fails in the same way whatever the output."""
        failure = await self._failure_on(answer)
        if not failure:
            return None
        # A working helper may fail on everything but a valid output, and the answer file need not be a valid output.
        if await self._failure_before_reading() != failure:
            return None
        for content in _SYNTHETIC_OUTPUTS:
            if await self._failure_on(content) != failure:
                return None
        return failure

    async def _failure_on(self, content: bytes) -> _Failure | None:
        self.output.write_bytes(content)
        return self._failure_in(await jails.run_helper(self.jail, self.command, self.interactive, self.output))

    async def _failure_before_reading(self) -> _Failure | None:
        """Describe the helper's failure, if it fails without having read the output.

        The output comes from a socket that returns one message for each read. If the last message is still in the
        socket afterwards, the helper never read it.
        """
        command = self.command
        if not self.interactive:
            argv = tuple("/dev/stdin" if name == jails.OUTPUT_FILE else name for name in command.argv)
            command = replace(command, argv=argv)
        messages = (*self.startup_reads, _SENTINEL)
        writer, reader = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with writer, reader, io.FileIO(reader.dup().detach()) as stdin:
            for message in messages:
                writer.send(message)
            writer.shutdown(socket.SHUT_WR)
            report = await self.jail.run(replace(command, stdin=stdin, stdout=jails.INTERACTOR_STDOUT))
            unread = [reader.recv(len(_SENTINEL) + 1) for _ in messages]
        failure = self._failure_in(report)
        return failure if _SENTINEL in unread else None

    def _failure_in(self, report: Report) -> _Failure | None:
        if report.was_starved():
            raise TransientError("something outside the judge took the checker's core")
        if self.interactive:  # an interactor's stdout is meant for the solution, and is not its message
            report = replace(report, stdout=b"")
        if verdicts.helper_result(report).verdict != Verdict.CHECKER_FAILED:
            return None
        return _Failure(verdicts.describe_helper_ending(report), report.exceeded is not None)
