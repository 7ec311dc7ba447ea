"""Fills a judge's database with copies of a real problem and a real submission, since judging them would take hours."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import httpx

from benchmarks.cpu import process_cpu_s
from benchmarks.scale.control_plane import PROBLEM, ControlPlane
from tests.support.problems import write_problem
from tests.support.stack import eventually

_CASES = 40
_COLUMNS = """
    SELECT column_name FROM information_schema.columns
    WHERE table_schema = 'public' AND table_name = $1 AND is_identity = 'NO' AND is_generated = 'NEVER'"""
_SUBMISSION_ID = "'sub_' || left(md5(n::text), 24)"


def problem_id(number: str) -> str:
    """Return the id of a copied problem as SQL, given its number as SQL."""
    return f"'algorithmic/p' || ({number})"


class History:
    """Adds numbered copies of rows. Each changed column is given as an SQL expression of the copy's number, `n`."""

    def __init__(self, plane: ControlPlane) -> None:
        self._stack = plane.stack
        cases = {f"testdata/{n}.{part}": f"{n} {part}\n" for n in range(1, _CASES + 1) for part in ("in", "ans")}
        folder = self._stack.data.with_name("original")
        files = cases | {"statement.txt": "Add two numbers.\n" * 200}
        self._problem = self._stack.load(write_problem(folder, f"test_count: {_CASES}\n", files))
        version = f"(SELECT version_id FROM problems WHERE id = '{self._problem}')"
        judged = f"(SELECT id FROM submissions WHERE problem = '{PROBLEM}' ORDER BY number LIMIT 1)"
        conditions = {
            "problem_versions": f"id = {version}",
            "preparations": f"version_id = {version}",
            "jobs": f"id = (SELECT job FROM preparations WHERE version_id = {version})",
            "submissions": f"id = {judged}",
            "evaluations": f"submission = {judged}",
        }
        self._originals = {
            table: self._stack.sql(f"SELECT row_to_json(t) FROM {table} t WHERE {condition}")[0][0]
            for table, condition in conditions.items()
        }

    def copy(self, table: str, numbers: range, changes: Mapping[str, str]) -> None:
        """Copy a table's original row. Its columns are looked up, because they differ between checkouts."""
        columns = [row[0] for row in self._stack.sql(_COLUMNS, table)]
        self._stack.sql(
            f"""INSERT INTO {table} ({", ".join(columns)})
                SELECT {", ".join(changes.get(name, f"original.{name}") for name in columns)}
                FROM json_populate_record(NULL::{table}, $1) original,
                     generate_series({numbers.start}, {numbers.stop - 1}) n""",
            self._originals[table],
        )

    def add_problems(self, numbers: range) -> None:
        """Add problems of 40 cases, each with a checker of its own that has been built."""
        problem = problem_id("n")
        manifest = f"replace(original.manifest::text, '{self._problem}', {problem})::json"
        self.copy("problem_versions", numbers, {"problem": problem, "manifest": manifest})
        self._stack.sql(
            """INSERT INTO problems (id, version_id) SELECT problem, id FROM problem_versions ON CONFLICT DO NOTHING"""
        )
        self.copy("jobs", numbers, {"id": "'job_' || n", "shared_key": "n::text"})
        self.copy("preparations", numbers, {"version_id": _version_id(problem), "job": "'job_' || n"})

    def add_batches(self, numbers: range, owner: str, name: str) -> None:
        """Add groups, whose ids are `grp_` and their numbers."""
        self._stack.sql(
            f"""INSERT INTO groups (id, kind, owner, name) SELECT 'grp_' || n, 'batch', {owner}, {name}
                FROM generate_series({numbers.start}, {numbers.stop - 1}) n"""
        )

    def add_submissions(self, numbers: range, submission: Mapping[str, str], evaluation: Mapping[str, str]) -> None:
        """Add submissions with their official evaluations. `submission` must give the owner and the problem."""
        self.copy("submissions", numbers, {"id": _SUBMISSION_ID, **submission})
        derived = {"owner": submission["owner"], "version_id": _version_id(submission["problem"])}
        self.copy("evaluations", numbers, {"submission": _SUBMISSION_ID, **derived, **evaluation})

    def clear_submissions(self) -> None:
        self._stack.sql("TRUNCATE groups, submissions CASCADE")

    def settle(self) -> None:
        """Do the upkeep that PostgreSQL would otherwise do during a measurement."""
        self._stack.sql("VACUUM ANALYZE")
        self._stack.sql("CHECKPOINT")


def _version_id(problem: str) -> str:
    return f"(SELECT version_id FROM problems WHERE id = {problem})"


@dataclass(frozen=True)
class Reader:
    """A gateway that has cached nothing, and whose heap no earlier request has grown."""

    plane: ControlPlane
    pid: int
    http: httpx.Client

    def get(self, path: str, token: str | None = None) -> httpx.Response:
        """Send a request, by default as the operator."""
        return self.http.get(path, headers=_bearer(token) if token else None).raise_for_status()

    def cpu_ms(self) -> float:
        """Return the CPU time that this gateway and PostgreSQL have used so far."""
        return 1000 * (process_cpu_s(self.pid) + self.plane.cpu_s()["postgres"])


@contextlib.contextmanager
def new_reader(plane: ControlPlane) -> Iterator[Reader]:
    with plane.stack.extra("gateway") as gateway:
        eventually(lambda: "gateway started" in gateway.log())
        with httpx.Client(
            base_url=gateway.url, headers=_bearer(plane.stack.token), timeout=300, trust_env=False
        ) as http:
            yield Reader(plane, gateway.process.pid, http)


def _bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}
