"""Adds the background checks of problem versions, with their findings and their jobs."""

from alembic import op

revision = "0019"
down_revision = "0018"

_STATEMENTS = (
    """CREATE TABLE problem_checks (
           version_id bigint PRIMARY KEY REFERENCES problem_versions ON DELETE CASCADE,
           state text NOT NULL DEFAULT 'waiting' CHECK (state IN ('waiting', 'checking', 'checked')),
           findings json,  -- of the last check that finished; null in the state 'checked' if it was given up
           requested boolean NOT NULL DEFAULT false,  -- by an operator
           revision integer NOT NULL DEFAULT 0,  -- raised by every change, so that only one gateway takes each step
           cause text NOT NULL DEFAULT '',  -- why it waits
           blocked_at integer,  -- it is blocked for as long as the version has this many preparations
           failures integer NOT NULL DEFAULT 0,
           not_before timestamptz)""",
    "CREATE INDEX open_checks ON problem_checks (version_id) WHERE state <> 'checked'",
    # `job` is no foreign key, because every deletion of a submission's job would pay for it.
    """CREATE TABLE check_steps (
           version_id bigint NOT NULL REFERENCES problem_checks ON DELETE CASCADE,
           name text NOT NULL,
           job text NOT NULL,
           PRIMARY KEY (version_id, name))""",
    "CREATE INDEX ON check_steps (job)",
    """CREATE FUNCTION wake_checks() RETURNS trigger LANGUAGE plpgsql AS $$
       BEGIN
           PERFORM pg_notify('submission_progressed', 'problem_checks');
           RETURN NULL;
       END $$""",
    "CREATE TRIGGER prepared AFTER INSERT ON preparations FOR EACH ROW EXECUTE FUNCTION wake_checks()",
    "CREATE TRIGGER changed AFTER INSERT OR UPDATE ON problem_checks FOR EACH ROW EXECUTE FUNCTION wake_checks()",
)


def upgrade() -> None:
    for statement in _STATEMENTS:
        op.execute(statement)
