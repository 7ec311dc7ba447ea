"""Writes a batch's output folder: its name, its results as CSV and as JSON Lines, and its leaderboard."""

import contextlib
import fcntl
import hashlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fjudge import api
from fjudge.errors import JudgeError
from fjudge.records import Verdict
from fjudge.reports import spreadsheets
from fjudge.reports.attempts import Attempt
from fjudge.reports.checks import FindingsByVersion
from fjudge.reports.scope import Options
from fjudge_cli.batch import leaderboards
from fjudge_cli.batch.judging import Row

FORMAT = 1
_STATE_FILE = "batch.json"
# These are the columns of FrontierCS's results.csv.
_COLUMNS = "solution problem score score_unbounded status message duration_seconds timestamp solution_hash problem_hash"


class State(Struct):
    """The content of batch.json."""

    name: str  # the name under which the judge knows the batch
    harness: str | None = None
    format: int = FORMAT
    boards: dict[str, str] = {}  # the SHA-256 of each leaderboard and heat map that was last written, by file name


@contextlib.contextmanager
def lock_folder(out: Path, harness: str | None) -> Iterator[State]:
    """Lock the output folder against other processes, creating it if needed, and yield the batch's state.

    A folder keeps the harness that it was first given.
    """
    out.mkdir(parents=True, exist_ok=True)
    with (out / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise JudgeError(f"another batch is writing to {out}") from None
        state_file = out / _STATE_FILE
        if not state_file.exists():
            if (out / "results.csv").exists():
                raise JudgeError(f"{out} holds a results.csv that `fjudge batch` did not write; give another --out")
            _write_atomically(state_file, msgspec.json.encode(State(_new_batch_name(out), harness)))
        state = _read_state(state_file)
        if harness not in (None, state.harness):
            raise JudgeError(f"{out} holds a batch for the harness {state.harness!r}; give another --out")
        yield state


def write_results(
    out: Path, rows: Sequence[Row], state: State, options: Options, findings: FindingsByVersion
) -> api.Leaderboard:
    """Write results.csv, results.jsonl and the leaderboards in each format. Return the main leaderboard."""
    rows = sorted(rows, key=lambda row: row.solution.name)
    csv_text = spreadsheets.rows_to_csv([_COLUMNS.split(), *map(_csv_cells, rows)])
    _write_atomically(out / "results.csv", csv_text.encode(errors="replace"))
    _write_atomically(out / "results.jsonl", b"".join(msgspec.json.encode(_json_record(row)) + b"\n" for row in rows))
    boards = leaderboards.Leaderboards(list(_attempts(rows, state.harness)), options, findings)
    for name, content in boards.files.items():
        _write_atomically(out / name, content)
    _delete_unchanged(out, {name: digest for name, digest in state.boards.items() if name not in boards.files})
    state.boards = {name: hashlib.sha256(content).hexdigest() for name, content in boards.files.items()}
    _write_atomically(out / _STATE_FILE, msgspec.json.encode(state))
    return boards.main


def _delete_unchanged(out: Path, digests: Mapping[str, str]) -> None:
    """Delete the folder's files that have these names, unless someone has changed them."""
    for path in out.iterdir():
        digest = digests.get(path.name)
        if digest and path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == digest:
            path.unlink()


def _new_batch_name(out: Path) -> str:
    """Return a unique name that starts with the letters and digits of the folder's name."""
    prefix = "".join(character for character in out.resolve().name if character.isalnum())
    return f"{prefix[:40]}-{secrets.token_hex(6)}"


def _read_state(path: Path) -> State:
    try:
        state = msgspec.json.decode(path.read_bytes(), type=State)
    except msgspec.DecodeError as error:
        raise JudgeError(f"{path} is damaged: {error}") from error
    if state.format > FORMAT:
        raise JudgeError(f"{path} was written by a newer release; upgrade fjudge to use it")
    return state


def _status(row: Row) -> str:
    """Return the value of a row's `status` column."""
    if row.skipped:
        return "skipped"
    if row.is_open or not row.submission:
        return "pending"
    if row.submission.state == "done" and row.submission.verdict != Verdict.NOT_GENERATED:
        return "success"
    return "error"


def _attempts(rows: Sequence[Row], harness: str | None) -> Iterator[Attempt]:
    """Yield the attempts to build the leaderboard from.

    Submissions from earlier invocations are included, as on the judge's own leaderboards, because a later
    submission does not always replace an earlier one.
    """
    ranked_problems = {row.solution.problem for row in rows if row.earlier or not row.skipped}
    isolations = {row.solution.problem: row.submission.isolation for row in rows if row.submission}
    for row in rows:
        submissions = {submission.id: submission for submission in row.earlier}
        if row.submission:
            submissions[row.submission.id] = row.submission
        for submission in submissions.values():
            attempt = msgspec.convert(submission, Attempt, from_attributes=True)
            yield replace(attempt, gpu=submission.environment.get("gpu"))
        solution = row.solution
        if not row.submission and solution.problem and solution.problem in ranked_problems:
            # Without this, an attempt that has not been judged would look like a missing one, which counts 0.
            yield Attempt(
                model=solution.model,
                harness=harness,
                problem=solution.problem,
                problem_version="",
                attempt=solution.attempt,
                state="cancelled" if row.skipped else "queued",
                isolation=isolations.get(solution.problem),
            )


def _json_record(row: Row) -> dict[str, object]:
    """Return a row's line of results.jsonl."""
    record: dict[str, object] = {"solution": row.solution.name, "status": _status(row), "message": row.skipped}
    if row.submission and not row.skipped:
        record |= msgspec.to_builtins(row.submission)
        record["message"] = row.refused or row.submission.message
    return record


def _csv_cells(row: Row) -> list[str]:
    """Return a row's cells of results.csv. A cell with no value is empty."""
    solution = row.solution
    submission = None if row.skipped else row.submission
    message = row.skipped or row.refused or ""
    cells = {
        "solution": spreadsheets.escape_formula(solution.name),
        "problem": spreadsheets.escape_formula(solution.problem_folder),
        "status": _status(row),
        "solution_hash": solution.digest[:16],
    }
    if submission:
        message = message or submission.message
        if submission.problem_fault:
            message = f"problem fault: {message}"
        cells["score"] = _format_number(submission.score)
        cells["score_unbounded"] = _format_number(submission.score_unbounded)
        cells["problem_hash"] = submission.problem_version[:16]
        if submission.finished_at:
            cells["timestamp"] = submission.finished_at.isoformat()
        if submission.started_at and submission.finished_at:
            cells["duration_seconds"] = _format_number((submission.finished_at - submission.started_at).total_seconds())
    cells["message"] = spreadsheets.escape_formula(message[:1000].replace("\0", ""))
    return [cells.get(column, "") for column in _COLUMNS.split()]


def _format_number(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _write_atomically(path: Path, content: bytes) -> None:
    temporary = path.with_name(f".{path.name}.new")
    temporary.write_bytes(content)
    temporary.replace(path)
