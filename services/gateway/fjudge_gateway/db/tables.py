"""The tables and columns that composed queries may name. The migrations, not this module, define the schema."""

from sqlalchemy import TableClause, column, table


def _table(name: str, columns: str) -> TableClause:
    return table(name, *(column(column_name) for column_name in columns.split()))


actions = _table("actions", "number at token method path subject status")
cases = _table("cases", "evaluation position result")
clocks = _table("clocks", "entry position problem name time_limit_s due_at uploaded_at")
entries = _table("entries", "id number team")
episode_calls = _table("episode_calls", "episode number")
episodes = _table(
    "episodes",
    """id number owner problem version_id model harness network gpu evaluations state message calls submission
       created_at ended_at""",
)
evaluations = _table(
    "evaluations",
    """id submission owner version_id suite official state verdict score outcome provenance problem_fault
       cancelled_by rejudge replaces started_at finished_at gpu""",
)
groups = _table("groups", "id kind owner name")
problem_versions = _table("problem_versions", "id problem version in_process")
problems = _table("problems", "id version_id")
rejudges = _table("rejudges", "id number filter ending created_at closed_at")
runs = _table(
    "runs",
    """id number token problem version_id model harness created_at deadline train_calls_left stored final result
       ending reason ended_at cancelled_by""",
)
submissions = _table("submissions", "id number owner group_id problem files model harness attempt digest created_at")
teams = _table("teams", "id name track")
tokens = _table(
    "tokens",
    "id number name role secret_hash created_at expires_at revoked_at per_minute in_flight per_day team run payer",
)
