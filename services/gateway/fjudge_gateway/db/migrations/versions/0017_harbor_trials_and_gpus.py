"""Adds the trials of Harbor tasks, with the tokens that own their submissions, and each result's GPU as a column."""

from alembic import op

revision = "0017"
down_revision = "0016"

_STATEMENTS = (
    "ALTER TABLE tokens ADD COLUMN payer text REFERENCES tokens",
    """CREATE TABLE harbor_submissions (
           submission text PRIMARY KEY REFERENCES submissions (id) ON DELETE CASCADE,
           trial text NOT NULL,  -- a digest of the token, the problem and the trial's name
           uuid text NOT NULL,
           role text NOT NULL)""",
    "CREATE INDEX ON harbor_submissions (trial)",
    # Only an outcome that has the key is parsed. PostgreSQL cannot look into JSON that has a NUL anywhere.
    r"""ALTER TABLE evaluations ADD COLUMN gpu text GENERATED ALWAYS AS (
            CASE WHEN strpos(outcome::text, '"gpu"') > 0
                 THEN replace(outcome::text, '\u0000', '\u0020')::json #>> '{environment,gpu}' END) STORED""",
    "CREATE INDEX gpu_evaluations ON evaluations (gpu) WHERE gpu IS NOT NULL",
    "ANALYZE evaluations (gpu)",
)


def upgrade() -> None:
    for statement in _STATEMENTS:
        op.execute(statement)
