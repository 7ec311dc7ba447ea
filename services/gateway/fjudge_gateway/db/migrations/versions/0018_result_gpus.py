"""Adds a column for the GPU that a result was judged on, so that leaderboards need not parse each outcome."""

from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    # Only an outcome that has the key is parsed. PostgreSQL cannot look into JSON that has a NUL anywhere.
    op.execute(
        r"""ALTER TABLE evaluations ADD COLUMN gpu text GENERATED ALWAYS AS (
                CASE WHEN strpos(outcome::text, '"gpu"') > 0
                     THEN replace(outcome::text, '\u0000', '\u0020')::json #>> '{environment,gpu}' END) STORED"""
    )
    op.execute("CREATE INDEX gpu_evaluations ON evaluations (gpu) WHERE gpu IS NOT NULL")
    op.execute("ANALYZE evaluations (gpu)")
