"""Attempts' numbers, rejudges, and the log of operators' actions."""

from alembic import op

revision = "0006"
down_revision = "0005"

_SQL = """
ALTER TABLE submissions ADD COLUMN attempt integer;
CREATE INDEX ON submissions (model, number) WHERE model IS NOT NULL;
CREATE INDEX ON groups (name) WHERE name IS NOT NULL;
CREATE TABLE rejudges (
    id text PRIMARY KEY,
    number bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    filter json NOT NULL,
    ending text CHECK (ending IN ('applied', 'discarded')),
    created_at timestamptz NOT NULL DEFAULT now(),
    closed_at timestamptz
);
ALTER TABLE evaluations ADD COLUMN rejudge text REFERENCES rejudges, ADD COLUMN replaces bigint;
CREATE INDEX ON evaluations (rejudge, id) WHERE rejudge IS NOT NULL;
CREATE INDEX troubled_evaluations ON evaluations (version_id)
    WHERE official AND (state = 'error' OR problem_fault)
"""
_FAULTS = """
ALTER TABLE evaluations ADD COLUMN problem_fault boolean NOT NULL DEFAULT false;
UPDATE evaluations SET problem_fault = true WHERE outcome::text LIKE '%"problem_fault"\\:true,"cases"%';
CREATE TABLE actions (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    token text NOT NULL REFERENCES tokens,
    method text NOT NULL,
    path text NOT NULL,
    subject text NOT NULL,
    status integer
)
"""


def upgrade() -> None:
    for statement in f"{_FAULTS};{_SQL}".split(";\n"):
        op.execute(statement)
