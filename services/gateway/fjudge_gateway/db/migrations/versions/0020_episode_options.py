"""Gives episodes three kinds of network access, a GPU and evaluations, and records what workspace workers offer."""

from alembic import op

revision = "0020"
down_revision = "0019"

_STATEMENTS = (
    """ALTER TABLE episodes
           ALTER COLUMN network TYPE text USING CASE WHEN network THEN 'open' ELSE 'none' END,
           ADD CHECK (network IN ('none', 'allowlist', 'open')),
           ADD COLUMN gpu boolean NOT NULL DEFAULT false,
           ADD COLUMN lacks_gpu boolean NOT NULL DEFAULT false,  -- whether it has none although its task needs one
           ADD COLUMN evaluations integer NOT NULL DEFAULT 0,  -- how many it may have
           ADD COLUMN evaluated integer NOT NULL DEFAULT 0,  -- how many it has submitted
           ADD COLUMN refunded integer NOT NULL DEFAULT 0,  -- how many of those were not spent, as the judge failed
           ADD COLUMN evaluating text REFERENCES submissions (id),  -- the one whose call has no result yet
           ADD COLUMN ending text CHECK (ending IN ('closed', 'error')),  -- what stopped it after an evaluation
           ADD COLUMN unsent_result json  -- the result that has its reward, if no call was waiting for it""",
    # No workspace has had a GPU so far.
    """UPDATE episodes SET lacks_gpu = true
       WHERE version_id IN (SELECT version_id FROM evaluations WHERE gpu IS NOT NULL)""",
    # A worker offers nothing until its next heartbeat.
    """ALTER TABLE workers
           DROP COLUMN has_network,
           ADD COLUMN networks text[] NOT NULL DEFAULT '{}',
           ADD COLUMN has_gpu boolean NOT NULL DEFAULT false""",
)


def upgrade() -> None:
    for statement in _STATEMENTS:
        op.execute(statement)
