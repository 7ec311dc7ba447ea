"""Adds a column that identifies the folder through which a worker can get files from others on its host."""

from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    op.execute("ALTER TABLE workers ADD COLUMN handoff text")
