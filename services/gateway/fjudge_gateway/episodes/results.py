"""Writes the results of tool calls. A submission that is passed in must hold only what its owner may see."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from fjudge import api
from fjudge.text import excerpt
from fjudge.workspaces.tools import MAX_TEXT_BYTES, TodoWrite
from fjudge_gateway.episodes.views import Best
from fjudge_gateway.streaming import lazy

_TODO_MARKS = {"completed": "x", "in_progress": ">"}
_METADATA = (
    "verdict",
    "score",
    "score_unbounded",
    "score_upstream",
    "problem_fault",
    "flags",
    "notes",
    "isolation",
    "network_access",
)
_WORKERS_METADATA = ("exit_code", "truncated", "limit")
_MAX_DETAIL_BYTES = 1000  # of each thing that a case's programs printed

NO_EVALUATIONS_LEFT = api.ToolResult(
    text="You have no evaluations left, so nothing was judged. You can still call `submit`.",
    is_error=True,
    metadata={"evaluations_left": 0},
)


def of_worker(result: api.ToolResult) -> api.ToolResult:
    """Return the parts of a result that a workspace's worker may set, so that it cannot claim a reward or a score."""
    metadata = {name: value for name, value in result.metadata.items() if name in _WORKERS_METADATA}
    return api.ToolResult(text=result.text, is_error=result.is_error, metadata=metadata)


def of_todos(request: TodoWrite) -> api.ToolResult:
    """Return the result of a `todo_write` call: the list, with a mark for each item's status."""
    lines = [
        f"[{_TODO_MARKS.get(todo.status, ' ')}] {todo.content[:MAX_TEXT_BYTES]}".encode() for todo in request.todos
    ]
    return api.ToolResult(text=excerpt(b"\n".join(lines), MAX_TEXT_BYTES) or "the list is empty")


def of_submission(submission: api.Submission, if_hidden: str = "submitted") -> api.ToolResult:
    """Return the verdict and the message of a submission that has ended, with no reward."""
    if submission.state != "done":
        headline = "the judge gave it no score" if submission.state == "error" else "no score"
    elif submission.score is None:
        headline = if_hidden
    else:
        headline = f"{submission.verdict}: score {submission.score:.10g} of 100"
    return api.ToolResult(
        text=f"{headline}\n{submission.message}".strip(),
        is_error=submission.state != "done",
        metadata={"submission": submission.id, **{name: getattr(submission, name) for name in _METADATA}},
    )


async def of_evaluation(submission: api.Submission) -> api.ToolResult:
    """Return all that an agent can learn from a submission that has ended, as far as it fits, with no reward."""
    result = of_submission(submission, if_hidden="judged; this problem does not show its scores")
    text = bytearray(result.text.encode())
    for name in ("flags", "notes", "metrics"):
        if value := getattr(submission, name):
            text += f"\n{name}: ".encode() + msgspec.json.encode(value)
    number = 0
    async for case in lazy.iterate(submission.cases):
        if len(text) > MAX_TEXT_BYTES:
            break
        number += 1
        text += "".join(f"\n{line}" for line in _case_lines(number, case)).encode()
    return replace(result, text=excerpt(bytes(text), MAX_TEXT_BYTES))


def with_allowance(result: api.ToolResult, left: int, *, spent: bool) -> api.ToolResult:
    """Add to the result of an `evaluate` call how many evaluations are left."""
    line = f"{'' if spent else 'This call spent no evaluation. '}Evaluations left: {left}."
    return replace(result, text=f"{result.text}\n\n{line}", metadata=result.metadata | {"evaluations_left": left})


def with_best(result: api.ToolResult, best: Best, *, shows_score: bool, stopped_by: str) -> api.ToolResult:
    """Make a result the one that finishes an episode with evaluations. `stopped_by` is empty after `submit`."""
    ended = f"The episode has ended: {stopped_by}." if stopped_by else "The episode has ended."
    counts = f"Its best score counts: {best.score:.10g} of 100." if shows_score else "Its best score counts."
    metadata = {"best_submission": best.submission if shows_score else None, "interrupted": best.interrupted}
    return replace(
        result,
        text=f"{result.text}\n\n{ended} {counts}".lstrip(),
        metadata=result.metadata | metadata,
        reward=best.score / 100 if shows_score else None,
        finished=True,
    )


def _case_lines(number: int, case: api.Case) -> Iterator[str]:
    at_most = "up to " if case.rounded else ""
    facts = [case.verdict, f"ratio {case.ratio:.6g}"]
    if case.wall_ms or case.memory_bytes:
        facts += [f"{at_most}{case.cpu_ms} ms", f"{at_most}{case.memory_bytes / 2**20:.1f} MiB"]
    yield f"case {number}: {', '.join(facts)}{f'; {case.hint}' if case.hint else ''}"
    for name, printed in (case.details or {}).items():
        if printed:
            yield f"  {name}: {excerpt(printed.encode(), _MAX_DETAIL_BYTES).strip()}"
