"""What a user does with the light client. It runs under any Python that has it, against the judge in FJUDGE_URL.

Arguments: a problem, and a solution that earns a full score on it. Run it with `-X dev`, which prints any leak.
"""

import asyncio
import contextlib
import gc
import importlib.util
import sys

from fjudge import api
from fjudge.client import ApiError, AsyncClient, Client
from fjudge.rewards import score

PROBLEM, SOURCE = sys.argv[1:]


def use_blocking_client():
    with Client() as judge:
        assert judge.problem(PROBLEM).kind == "algorithmic"
        submitted = judge.submit(PROBLEM, SOURCE)
        assert [each.reward for each in judge.events(submitted.id)][-1] == 1
        assert judge.cancel_many([submitted.id]) == [judge.wait(submitted.id)]
        assert [each.id for each in judge.submissions()] == [submitted.id]
        for bad_source in ("", "\udc80"):
            try:
                judge.submit_many([api.NewSubmission(PROBLEM, SOURCE), api.NewSubmission(PROBLEM, bad_source)])
            except ApiError as error:
                assert (error.index, error.field) == (1, "submissions[1].source")
            else:
                raise AssertionError("the batch was accepted")


async def use_async_client():
    async with AsyncClient(max_connections=4) as judge:
        submitted = await judge.submit(PROBLEM, SOURCE.encode())
        results = await asyncio.gather(*(judge.wait(submitted.id) for _ in range(20)))
        assert {result.reward for result in results} == {1}
        assert [each.state async for each in judge.events(submitted.id)] == ["done"]
        assert PROBLEM in [problem.id async for problem in judge.problems()]
        for steps in range(40):  # cancel a call at each of its stages
            call = asyncio.ensure_future(judge.get(submitted.id))
            for _ in range(steps):
                await asyncio.sleep(0)
            call.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await call
        assert await judge.source(submitted.id) == SOURCE.encode()


assert importlib.util.find_spec("fjudge.sandbox") is None, "this is the whole judge"
use_blocking_client()
asyncio.run(use_async_client())
assert score(PROBLEM, [f"```cpp\n{SOURCE}```", ""]) == [1, 0]
gc.collect()
print("ok")
