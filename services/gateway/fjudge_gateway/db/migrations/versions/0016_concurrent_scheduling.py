"""Lets several gateways schedule at once, and lets a worker's lease cover its jobs."""

from alembic import op

revision = "0016"
down_revision = "0015"

_STATEMENTS = (
    "DROP INDEX due_evaluations",
    # An evaluation may be listed more than once, so that adding a row never waits for another transaction.
    "CREATE TABLE due_evaluations (owner text NOT NULL, evaluation bigint NOT NULL)",
    "INSERT INTO due_evaluations SELECT owner, id FROM evaluations WHERE due",
    "CREATE INDEX ON due_evaluations (owner, evaluation)",
    "ALTER TABLE evaluations DROP COLUMN due",
    # `unlisted` marks a running job that was missing from its worker's latest list of jobs. Results are short-lived,
    # and without compression their size is known before they are read.
    "ALTER TABLE jobs ADD COLUMN unlisted boolean NOT NULL DEFAULT false, ALTER COLUMN result SET STORAGE EXTERNAL",
    "CREATE INDEX running_jobs ON jobs (worker) WHERE state = 'running'",
    "CREATE UNLOGGED TABLE gateways (id text PRIMARY KEY, caught_up_at timestamptz NOT NULL)",
)


def upgrade() -> None:
    for statement in _STATEMENTS:
        op.execute(statement)
