"""Matches a folder's solutions with the judge's submissions, submits the rest, and waits for all of them.

When the judge refuses a file, such as one that is too large, a placeholder is submitted for it as "not generated".
The judge's own leaderboards then count the attempt as 0, as the batch's leaderboard does.
"""

import base64
import collections
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fjudge import api
from fjudge.client import ApiError, Client, ProxyError, Unreachable, WaitTimeout
from fjudge.kinds.registry import kind_of
from fjudge.records import Blob, Bucket, digest_of
from fjudge_cli.batch.folder import Solution, read_content

_MAX_SUBMISSIONS_PER_REQUEST = 100
_REQUEST_BYTES = 16 << 20  # a request takes no more files once it holds this much
_POLL_INTERVAL_S = 1
_POLLED_SUBMISSIONS = 32  # most polls ask only about this many unfinished submissions
_FULL_POLL_INTERVAL_S = 60  # how often a poll asks about all of them
_SUBMISSION_FIELD = re.compile(r"submissions\[(?P<index>\d+)\]")


@dataclass
class Row:
    """A solution and what has become of it: one row of results.csv."""

    solution: Solution
    submission: api.Submission | None = None
    skipped: str | None = None  # why the solution cannot be judged
    refused: str | None = None  # why the judge refused the file; `submission` is then its placeholder
    # This attempt's submissions from earlier invocations, oldest first. The file or the problem may have changed since.
    earlier: Sequence[api.Submission] = ()

    @property
    def is_open(self) -> bool:
        """Whether the solution has yet to be submitted, or to get its result."""
        return not self.skipped and not (self.submission and self.submission.ended)


class BatchJudge:
    """Judges the solutions of one batch, reusing the submissions that the judge already has under its name."""

    def __init__(
        self,
        client: Client,
        name: str,
        harness: str | None,
        solutions: Sequence[Solution],
        problems: Mapping[str, api.Problem],
        should_retry: Callable[[Solution], bool],
    ) -> None:
        """Fetch the batch's earlier submissions, and make a row for each solution.

        `client` must not retry when it meets a quota, because this class handles that.
        `should_retry` says whether to submit a solution again if its last submission ended in an error.
        """
        self._client = client
        self._name = name
        self._harness = harness
        self._should_retry = should_retry
        self._submissions_per_request = _MAX_SUBMISSIONS_PER_REQUEST
        self._last_full_poll = time.monotonic()
        self._placeholders: dict[Solution, api.Submission] = {}  # those that earlier invocations submitted
        earlier = list(client.submissions(batch=name, cases=True))
        self._last_number = max((submission.number for submission in earlier), default=0)
        by_attempt = collections.defaultdict(list)
        for submission in reversed(earlier):
            by_attempt[submission.problem, submission.model, submission.harness, submission.attempt].append(submission)
        self.rows = [Row(solution) for solution in solutions]
        for row in self.rows:
            solution = row.solution
            if solution.problem is None:
                row.skipped = f"the judge has no problem {solution.problem_folder}; import it"
                continue
            problem = problems[solution.problem]
            row.earlier = by_attempt[solution.problem, solution.model, harness, solution.attempt]
            self._reuse_earlier_submission(row, problem)
            if problem.status == "lacking" and row.is_open:
                row.skipped = f"{problem.id}: {problem.message}"

    def judge(self, rows: Sequence[Row], on_progress: Callable[[str], None]) -> None:
        """Submit the open rows and wait for their results. Tell `on_progress` regularly what the batch waits for."""
        for row in rows:
            if row.refused:  # offer the file again, since the judge's limit may have been raised
                row.submission = None
                row.refused = None
        while open_rows := [row for row in rows if row.is_open]:
            try:
                on_progress(self._advance(open_rows))
            except Unreachable as error:  # a long batch must survive a restart of the judge
                on_progress(str(error))
                time.sleep(_POLL_INTERVAL_S)

    def _reuse_earlier_submission(self, row: Row, problem: api.Problem) -> None:
        """Give a row its latest submission that was not cancelled, unless the file or the problem has changed.

        An outdated submission is left to finish, because it would count 0 if an agent's token cancelled it.
        """
        latest = next((submission for submission in reversed(row.earlier) if submission.state != "cancelled"), None)
        if latest is None or latest.problem_version != problem.version:
            return
        solution = row.solution
        if latest.digest == solution.digest:
            if not (latest.state == "error" and self._should_retry(solution)):
                row.submission = latest
        elif latest.digest == _placeholder_digest(solution):
            self._placeholders[solution] = latest
            row.submission = latest
            row.refused = "the judge refused the file"

    def _advance(self, open_rows: Sequence[Row]) -> str:
        """Submit more rows or, if none can be submitted, poll for results. Return what the batch waits for."""
        unsent = [row for row in open_rows if not row.submission]
        sent = [(row, row.submission.id) for row in open_rows if row.submission]
        reasons = set()
        if unsent:
            quota_message = self._submit_some(unsent)
            if quota_message is None:
                return "submitting"
            reasons.add(quota_message)
        if sent:
            # An unfinished submission's message says what it waits for, such as a queue that has no worker.
            reasons |= {submission.message for submission in self._poll(sent) if not submission.ended}
        else:
            time.sleep(_POLL_INTERVAL_S)
        return "; ".join(sorted(reasons - {""}))

    def _poll(self, sent: Sequence[tuple[Row, str]]) -> Sequence[api.Submission]:
        """Wait briefly for results, and update the rows. `sent` pairs each row with the id of its submission.

        Submissions finish roughly in order, so most polls ask only about the first few. One queue may lag behind
        the others, so an occasional poll asks about all. Return the submissions that were asked about.
        """
        if time.monotonic() - self._last_full_poll > _FULL_POLL_INTERVAL_S:
            self._last_full_poll = time.monotonic()
        else:
            sent = sent[:_POLLED_SUBMISSIONS]
        submission_ids = [submission_id for _, submission_id in sent]
        try:
            submissions = self._client.wait_many(submission_ids, timeout_s=_POLL_INTERVAL_S)
        except WaitTimeout as timeout:
            submissions = timeout.submissions
        for (row, _), submission in zip(sent, submissions, strict=True):
            row.submission = submission
        return submissions

    def _submit_some(self, unsent: Sequence[Row]) -> str | None:
        """Send one request for the first rows of `unsent`. If a quota admits none for now, return its message."""
        requests = self._next_requests(unsent)
        rows = unsent[: len(requests)]
        # The judge may have accepted a request whose response was lost. The key makes it safe to send again.
        key = digest_of([self._name, self._last_number, requests])
        try:
            submissions = self._client.submit_many(requests, name=self._name, idempotency_key=key).items
        except ApiError as error:
            return self._handle_refusal(error, rows)
        for row, submission in zip(rows, submissions, strict=True):
            row.submission = submission
        return None

    def _handle_refusal(self, error: ApiError, rows: Sequence[Row]) -> str | None:
        """Adapt to a refused request for `rows`, or raise `error`. If a quota admits none, return its message."""
        field = _SUBMISSION_FIELD.match(error.field or "")  # matches if the error is about one submission
        if error.status in (413, 429) and not field and len(rows) > 1:
            self._submissions_per_request = len(rows) // 2
        elif error.status == 429:
            return error.detail
        elif field and error.status in (403, 404, 413, 422):
            self._reject_row(rows[int(field["index"])], error, cause=error.detail.removeprefix(f"{field.group()}."))
        elif error.status == 413:  # the request held only one file
            self._reject_row(rows[0], error, cause=error.detail)
        else:
            raise error
        return None

    def _reject_row(self, row: Row, error: ApiError, cause: str) -> None:
        """Replace a row's file with a placeholder if the file is at fault. Otherwise, skip the row."""
        if _is_fault_of_file(error) and not row.refused:
            row.submission = self._placeholders.get(row.solution)
            row.refused = cause
        else:
            row.skipped = cause

    def _next_requests(self, unsent: Sequence[Row]) -> list[api.NewSubmission]:
        """Return a submission for each of the first rows of `unsent`, as many as fit in one request."""
        requests = []
        total_bytes = 0
        for row in unsent[: self._submissions_per_request]:
            solution = row.solution
            assert solution.problem
            content, generated = (_placeholder(solution), False) if row.refused else read_content(solution.path)
            request = api.NewSubmission(
                problem=solution.problem,
                source=base64.b64encode(content).decode(),
                model=solution.model,
                harness=self._harness,
                encoding="base64",
                attempt=solution.attempt,
                generated=generated,
                suite=kind_of(solution.problem).ranked_suite,
            )
            requests.append(request)
            total_bytes += len(content)
            if total_bytes > _REQUEST_BYTES:
                break
        return requests


def _is_fault_of_file(error: ApiError) -> bool:
    """Return whether the judge refused a submission because of its file."""
    if error.field:
        return error.field.endswith(".source")
    # With no field, the whole body was too large. That counts against the file only if the limit is the judge's own.
    return not isinstance(error, ProxyError)


def _placeholder(solution: Solution) -> bytes:
    """Return the text to submit in place of a refused file. It changes whenever the file does."""
    return f"the judge refused the file whose SHA-256 is {solution.digest}".encode()


def _placeholder_digest(solution: Solution) -> str:
    return Blob.of_bytes(Bucket.SUBMISSIONS, _placeholder(solution)).digest
