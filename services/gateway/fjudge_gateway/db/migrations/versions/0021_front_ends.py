"""Adds what MCP over HTTP notes about an episode, and the ORS sessions that have yet to name their environment."""

from alembic import op

revision = "0021"
down_revision = "0020"

_STATEMENTS = (
    """ALTER TABLE episodes
           ADD COLUMN over_mcp boolean NOT NULL DEFAULT false,  -- whether its MCP URL has been used
           ADD COLUMN undelivered_call integer  -- the last call made there, until its result has been sent""",
    """CREATE TABLE deferred_sessions (
           owner text NOT NULL REFERENCES tokens,
           session_hash bytea NOT NULL,
           split text NOT NULL,
           index integer NOT NULL,
           created_at timestamptz NOT NULL DEFAULT now(),
           PRIMARY KEY (owner, session_hash))""",
)


def upgrade() -> None:
    for statement in _STATEMENTS:
        op.execute(statement)
