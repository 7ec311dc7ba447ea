"""The errors that the client raises."""

import re
from typing import Any

from fjudge import api
from fjudge.errors import JudgeError

_LIST_ITEM = re.compile(r"\w+\[(?P<index>[0-9]+)\]")


class ApiError(JudgeError):
    """The judge refused a request, or the client did because the request cannot be encoded.

    `status` is the HTTP status and `detail` is the cause. `field` is the path to the part of the request that is at
    fault, such as `submissions[3].source`, and `retry_after_s` is the `Retry-After` header; either may be None.
    """

    def __init__(self, status: int, detail: str, field: str | None = None, retry_after_s: float | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.field = field
        self.retry_after_s = retry_after_s

    @property
    def index(self) -> int | None:
        """The position, from 0, of the batch's item that is at fault. None if no single item is."""
        item = _LIST_ITEM.match(self.field or "")
        return int(item["index"]) if item else None

    def __reduce__(self) -> tuple[Any, ...]:  # trainers pass errors between processes
        return type(self), (self.status, self.detail, self.field, self.retry_after_s)


class ProxyError(ApiError):
    """Something other than the judge, such as a proxy, refused a request: the response is not in the judge's format."""


class Unreachable(JudgeError):
    """The judge could not be reached, or could not serve the request, for the whole of the client's `retry_s`."""


class WaitTimeout(JudgeError, TimeoutError):
    """The timeout passed before the submissions had ended.

    The judge goes on judging them. `submissions` holds them in the state in which they were last seen.
    """

    def __init__(self, submissions: list[api.Submission]) -> None:
        unfinished = [submission for submission in submissions if not submission.ended]
        first = unfinished[0]
        count = f"{len(unfinished)} of {len(submissions)} submissions"
        super().__init__(f"{count} had not ended in time; {first.id} is {first.message or first.state}")
        self.submissions = submissions

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.submissions,)
