"""Adds the trial that each Harbor submission belongs to, and the tokens that own such submissions for another."""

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
)


def upgrade() -> None:
    for statement in _STATEMENTS:
        op.execute(statement)
