"""Keeps small sources in the database. Those that were submitted earlier stay in the store."""

from alembic import op

revision = "0018"
down_revision = "0016"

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
)


def upgrade() -> None:
    for statement in _STATEMENTS:
        op.execute(statement)
