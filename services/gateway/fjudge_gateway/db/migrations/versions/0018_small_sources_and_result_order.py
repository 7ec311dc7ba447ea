"""Keeps small sources in the database, and indexes results in the order of the list of submissions.

Sources that were submitted earlier stay in the store.
"""

from alembic import op

revision = "0018"
down_revision = "0017"

_STATEMENTS = (
    """CREATE TABLE small_sources (
           digest text NOT NULL,
           submission text NOT NULL,
           content bytea NOT NULL,
           PRIMARY KEY (digest, submission))""",
    # A source goes with its submission, or when the retention period clears the submission's files.
    """CREATE FUNCTION delete_small_source() RETURNS trigger LANGUAGE plpgsql AS $$
       BEGIN
           DELETE FROM small_sources WHERE digest = OLD.digest AND submission = OLD.id AND NEW.files IS NULL;
           RETURN NULL;
       END $$""",
    """CREATE TRIGGER files_cleared AFTER UPDATE OF files OR DELETE ON submissions
       FOR EACH ROW EXECUTE FUNCTION delete_small_source()""",
    "DROP INDEX verdicts",
    "ALTER TABLE evaluations ADD COLUMN submission_number bigint",
    "UPDATE evaluations e SET submission_number = s.number FROM submissions s WHERE s.id = e.submission",
    "ALTER TABLE evaluations ALTER COLUMN submission_number SET NOT NULL",
    # The function's plan is cached, and must stay fast when an empty table has grown.
    """CREATE FUNCTION copy_submission_number() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
       BEGIN
           SELECT number INTO NEW.submission_number FROM submissions WHERE id = NEW.submission;
           RETURN NEW;
       END $$""",
    "CREATE TRIGGER numbered BEFORE INSERT ON evaluations FOR EACH ROW EXECUTE FUNCTION copy_submission_number()",
    "CREATE INDEX verdicts ON evaluations (verdict, submission_number) WHERE official AND verdict IS NOT NULL",
    # With IS TRUE, only a query that repeats this predicate can use the index. No other may scan it by mistake.
    "CREATE INDEX scored_evaluations ON evaluations (submission_number) WHERE (official AND score IS NOT NULL) IS TRUE",
)


def upgrade() -> None:
    for statement in _STATEMENTS:
        op.execute(statement)
