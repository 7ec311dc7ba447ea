"""The sandbox of every service. It runs a program under limits and reports what happened, but gives no verdict."""

from fjudge.sandbox.host import Sandbox
from fjudge.sandbox.jail import Jail
from fjudge.sandbox.profiles import COMPILER, CONTAINER, EVALUATOR, NESTING, SOLUTION, WORKSPACE, Profile
from fjudge.sandbox.spec import Collect, Command, JailSpec, Limit, Limits, Network, Report, Sink

__all__ = [
    "COMPILER",
    "CONTAINER",
    "EVALUATOR",
    "NESTING",
    "SOLUTION",
    "WORKSPACE",
    "Collect",
    "Command",
    "Jail",
    "JailSpec",
    "Limit",
    "Limits",
    "Network",
    "Profile",
    "Report",
    "Sandbox",
    "Sink",
]
