"""Adds the background checks of problem versions, with their findings."""

from alembic import op

revision = "0019"
down_revision = "0018"

_STATEMENTS = (
    """CREATE TABLE problem_checks (
           version_id bigint PRIMARY KEY REFERENCES problem_versions ON DELETE CASCADE,
           state text NOT NULL DEFAULT 'waiting' CHECK (state IN ('waiting', 'checking', 'checked')),
           findings json NOT NULL DEFAULT '[]')  -- of the last check that finished""",
)


def upgrade() -> None:
    for statement in _STATEMENTS:
        op.execute(statement)
