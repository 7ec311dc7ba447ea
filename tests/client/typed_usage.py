"""Both clients have precise types. `./run lint` checks this file with mypy; it is never run.

mypy reports an `ignore` that is not needed, so each one here asserts that a mistake is caught.
"""

from collections.abc import Iterator

from typing_extensions import assert_type  # noqa: UP035 (it is checked for Python 3.10)

from fjudge import api
from fjudge.client import AsyncClient, Client


def use_blocking_client() -> None:
    with Client() as judge:
        assert_type(judge.submit("problem", "source", model="model"), api.Submission)
        assert_type(judge.problems(), Iterator[api.Problem])
        assert_type(judge.events("id"), Iterator[api.Submission])
        assert_type(judge.request(api.Imported, "POST", "problems"), api.Imported)
        judge.wait("id", timeout=1)  # type: ignore[call-arg]
        judge.get(1)  # type: ignore[arg-type]


async def use_async_client() -> None:
    async with AsyncClient() as judge:
        assert_type(await judge.cancel_many(["id"]), list[api.Submission])
        assert_type([problem async for problem in judge.problems()], list[api.Problem])
        judge.get("id")  # type: ignore[unused-coroutine]
