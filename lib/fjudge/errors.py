"""Errors, named for whose fault they are. A wrong answer is none of these: it is a value."""


class JudgeError(Exception):
    """Something that can be told to a user as it is, with no traceback."""


class ProblemError(JudgeError):
    """The problem is broken. Trying again will not help."""


class HostError(JudgeError):
    """This host or its set-up cannot do the work at all. The message gives the remedy."""


class TransientError(JudgeError):
    """Our own fault, such as a failed sandbox or a store that is down. Tried again, and never a score."""


class OutsideError(TransientError):
    """Something that only this job needs is out of reach, such as a package index. The worker itself is well."""
