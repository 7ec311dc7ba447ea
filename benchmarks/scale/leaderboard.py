"""Measures the CPU time and the gateway's memory that a leaderboard of models takes."""

from dataclasses import dataclass

from benchmarks.scale.control_plane import ControlPlane
from benchmarks.scale.history import History, new_reader, problem_id
from fjudge import api
from tests.support.memory import peak_memory_growth

_BOARD = "/api/v1/leaderboards/models"
_BATCH_SIZE = 25
_REPEATS = 3
# A third of the attempts score 0.
_SCORE = "greatest(0, hashint4(n) / 2.0 ^ 31 * 75 + 25)"


@dataclass(frozen=True)
class _Shape:
    """How attempts are spread. The expressions are SQL, of an attempt's number `n`."""

    attempts: int
    rows: int
    model: str
    problem: str
    attempt: str


_SHAPES = {
    "20 models x 200 problems x 25 attempts": _Shape(100_000, 20, "n / 5000", "n / 25 % 200", "n % 25"),
    "20 models x 1,000 problems x 5 attempts": _Shape(100_000, 20, "n / 5000", "n / 5 % 1000", "n % 5"),
    "2 models x 200 problems x 250 unnumbered attempts": _Shape(100_000, 2, "n / 50000", "n / 25 % 200", "NULL"),
    "2,000 models with one attempt each, on 200 problems": _Shape(2000, 2000, "n", "n % 200", "0"),
}


def measure(plane: ControlPlane) -> dict[str, float]:
    """Fill a new judge with the submissions of each shape in turn, and measure the shape's leaderboard."""
    history = History(plane)
    history.add_problems(range(1000))
    figures = {}
    for name, shape in _SHAPES.items():
        _fill(plane, history, shape)
        cpu_ms, memory_mb = _measure_board(plane, shape)
        figures[f"leaderboard of {name}, gateway and PostgreSQL CPU ms"] = cpu_ms
        figures[f"leaderboard of {name}, gateway's added memory MB"] = memory_mb
    return figures


def _fill(plane: ControlPlane, history: History, shape: _Shape) -> None:
    owner = f"'{plane.stack.admin.create_token(api.NewToken('models')).id}'"
    history.clear_submissions()
    history.add_batches(range(shape.attempts // _BATCH_SIZE), owner, "'batch' || n")
    submission = {
        "owner": owner,
        "group_id": f"'grp_' || n / {_BATCH_SIZE}",
        "problem": problem_id(shape.problem),
        "model": f"'model' || ({shape.model})",
        "attempt": shape.attempt,
    }
    history.add_submissions(range(shape.attempts), submission, {"score": _SCORE, "score_unbounded": _SCORE})
    history.settle()


def _measure_board(plane: ControlPlane, shape: _Shape) -> tuple[float, float]:
    """Return the least CPU time that a leaderboard takes in ms, and the most memory that it adds in MB."""
    with new_reader(plane) as reader:

        def read_board() -> None:
            rows = reader.get(_BOARD).json()["items"]
            if (len(rows), sum(row["attempts"] for row in rows)) != (shape.rows, shape.attempts):
                raise RuntimeError("the leaderboard does not count every attempt")

        reader.get(f"{_BOARD}?batch=batch0")  # so that importing NumPy is not measured
        cpu_ms, memory_bytes = [], []
        for _ in range(_REPEATS):
            before_ms = reader.cpu_ms()
            memory_bytes.append(peak_memory_growth(reader.pid, read_board))
            cpu_ms.append(reader.cpu_ms() - before_ms)
        return min(cpu_ms), max(memory_bytes) / 1e6
