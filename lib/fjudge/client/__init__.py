"""The Python client. Public, with the records of `fjudge.api`. One client may be used from many threads.

with Client() as judge:
    result = judge.wait(judge.submit("algorithmic/example-tour", source).id)
    print(result.reward)
"""

from fjudge.client.challenge import ChallengeCalls
from fjudge.client.connection import ApiError, Unreachable, WaitTimeout
from fjudge.client.episodes import EpisodeCalls
from fjudge.client.operating import OperatorCalls
from fjudge.client.reports import ReportCalls
from fjudge.client.runs import RunCalls
from fjudge.client.submissions import SubmissionCalls
from fjudge.errors import JudgeError

__all__ = ["ApiError", "Client", "JudgeError", "Unreachable", "WaitTimeout"]


class Client(SubmissionCalls, ChallengeCalls, RunCalls, EpisodeCalls, ReportCalls, OperatorCalls):
    """One connection to a judge, with all of its calls."""
