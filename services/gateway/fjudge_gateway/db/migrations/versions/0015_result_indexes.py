"""Indexes official results by verdict, and those that have no score, for the filters of the list of submissions.

Neither index names `state`, so that an evaluation can start running without a write to any of them.
"""

from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.execute("CREATE INDEX verdicts ON evaluations (verdict) WHERE official AND verdict IS NOT NULL")
    op.execute(
        """CREATE INDEX unscored_evaluations ON evaluations (cancelled_by)
           WHERE official AND finished_at IS NOT NULL AND score IS NULL"""
    )
