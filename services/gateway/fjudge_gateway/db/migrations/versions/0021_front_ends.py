"""Adds what MCP over HTTP notes about an episode, and the ORS sessions that have yet to name their environment."""

from alembic import op

revision = "0021"
down_revision = "0020"

_STATEMENTS = (
    "ALTER TABLE episodes ADD COLUMN over_mcp boolean NOT NULL DEFAULT false  -- whether its MCP URL has been used",
    """CREATE TABLE mcp_deliveries (
           episode text NOT NULL,
           number integer NOT NULL,
           digest bytea NOT NULL,  -- of the call's tool and its sorted input
           waiter text,  -- our id for the request that its result is owed to; null if that was cancelled
           request_id text NOT NULL,  -- the client's id for that request, as JSON
           requested_at timestamptz NOT NULL DEFAULT clock_timestamp(),
           state text NOT NULL DEFAULT 'awaited' CHECK (state IN ('awaited', 'asked', 'sent', 'dropped')),
           PRIMARY KEY (episode, number),
           FOREIGN KEY (episode, number) REFERENCES episode_calls ON DELETE CASCADE)""",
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
