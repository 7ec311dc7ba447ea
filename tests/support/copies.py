"""Builds the SQL that copies a submission in the database, for when judging the copies would take hours."""

from collections.abc import Mapping

# Gives each copy a source of its own, which is neither in the store nor in the database.
OWN_SOURCE = {"files": "regexp_replace(files::text, '[0-9a-f]{32}', md5(random()::text))::json"}
_RESULT = ("state", "verdict", "score", "score_unbounded", "outcome", "provenance", "started_at", "finished_at")
QUEUED = dict.fromkeys(_RESULT, "NULL") | {"state": "'queued'"}


def with_copies(submission: Mapping[str, str], evaluation: Mapping[str, str]) -> str:
    """Return a WITH clause that makes $2 copies of the submission $1, each with its official evaluation but no cases.

    The arguments give changed columns as SQL, and `submission` may use a copy's number, `n`. The clause's `copies` has
    the `id` and the `submission` of each new evaluation.
    """
    new_id = "'sub_' || left(md5(random()::text), 24)"
    of_submission = {"id": new_id, **_unchanged("owner", "problem", "files"), **submission}
    of_evaluation = {"submission": "added.id", **_unchanged("owner", "version_id", "suite", "official", *_RESULT)}
    of_evaluation |= evaluation
    return f"""
        WITH added AS (
            INSERT INTO submissions ({", ".join(of_submission)}) SELECT {", ".join(of_submission.values())}
            FROM submissions, generate_series(1, $2) n WHERE id = $1 RETURNING id
        ), copies AS (
            INSERT INTO evaluations ({", ".join(of_evaluation)}) SELECT {", ".join(of_evaluation.values())}
            FROM added, evaluations WHERE submission = $1 AND official RETURNING id, submission
        )"""


def _unchanged(*columns: str) -> dict[str, str]:
    return {column: column for column in columns}
