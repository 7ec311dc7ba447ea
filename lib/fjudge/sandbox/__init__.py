"""The one sandbox that every service uses. Limits go in and facts come out; it knows no verdicts."""

from fjudge.sandbox.host import Sandbox
from fjudge.sandbox.jail import Jail
from fjudge.sandbox.profiles import COMPILER, SOLUTION, Profile
from fjudge.sandbox.spec import Collect, Command, Limit, Limits, Plan, Report, Sink

__all__ = [
    "COMPILER",
    "SOLUTION",
    "Collect",
    "Command",
    "Jail",
    "Limit",
    "Limits",
    "Plan",
    "Profile",
    "Report",
    "Sandbox",
    "Sink",
]
