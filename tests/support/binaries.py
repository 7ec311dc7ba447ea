"""Submissions whose binaries are new, and go through the store."""

import uuid

from fjudge.kinds.algorithmic.jobs import BUILD
from fjudge.records import Delta
from tests.support.problems import ADDER, SUM
from tests.support.stack import eventually


def with_new_binary():
    return f'{ADDER}char salt[] = "{uuid.uuid4()}";'


def build_of(stack, submission_id):
    """Return how often a submission's solution has been sent to a compiler, and its latest binary."""
    query = """SELECT attempt, result::text FROM jobs
               WHERE submission = $1 AND queue = 'compile' AND work->'task'->>'helper' = 'false'"""
    ((attempts, result),) = stack.sql(query, submission_id)
    return attempts, BUILD.read(result.encode()).binary


def submit_and_store(stack, agent):
    """Submit a program while no judge runs. Return the submission, its source and its binary, once that is stored."""

    def attempt():
        stack.sql("UPDATE workers SET slots = 0 WHERE queue = 'judge'")  # instead of waiting until they count as gone
        source = with_new_binary()
        submission = agent.submit(SUM, source)
        eventually(lambda: "judge queue" in agent.get(submission.id).message)
        _, binary = build_of(stack, submission.id)
        if isinstance(binary, Delta):
            return submission, source, binary
        agent.cancel(submission.id)  # a judge's last heartbeat was still on its way
        return None

    return eventually(attempt)
