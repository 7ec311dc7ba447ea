"""Client calls for runs on paper tasks."""

from collections.abc import AsyncIterator, Sequence
from typing import Literal

from fjudge import api
from fjudge.client import codec
from fjudge.client.connection import Connection, comma_separated, key_header, url_path, without_none


class RunCalls(Connection):
    async def start_run(self, problem: str, *, model: str, harness: str, idempotency_key: str | None = None) -> api.Run:
        """Start a run. Give the returned run's `token` to the agent."""
        request = api.NewRun(problem, model, harness)
        return await self._call(api.Run, "POST", "runs", request, headers=key_header(idempotency_key))

    async def run(self, run_id: str = "current", *, wait_s: float = 0) -> api.Run:
        """Return a run, waiting up to `wait_s` seconds for the results that you may see.

        With a run's own token, the id "current" names that run.
        """
        return await self._poll(api.Run, url_path("runs", run_id), wait_s, _is_judged)

    def runs(self) -> AsyncIterator[api.Run]:
        """List your runs, without their versions. An operator sees everyone's."""
        return self._pages(api.Page[api.Run], "runs", {})

    async def add_version(
        self,
        patch: str | bytes,
        purpose: Literal["train", "store", "final"] = "train",
        *,
        run_id: str = "current",
        idempotency_key: str | None = None,
    ) -> api.Version:
        """Add a patch to a run.

        "train" scores the patch on the development workloads. "store" keeps it as the fallback for a run that ends with
        no final version. "final" names it the final version, and ends the run.
        """
        if isinstance(patch, str):
            codec.require_unicode(patch, "patch")
        request = api.NewVersion(patch.encode() if isinstance(patch, str) else patch, purpose)
        return await self._call(
            api.Version, "POST", url_path("runs", run_id, "versions"), request, headers=key_header(idempotency_key)
        )

    async def end_run(self, run_id: str, reason: str | None = None) -> api.Run:
        """End a run. Its stored version, if it has one, becomes the final version.

        Give a `reason` if the harness ends the run. Leave it out if the agent has exited.
        """
        return await self._call(api.Run, "POST", url_path("runs", run_id, "end"), api.RunEnd(reason))

    async def cancel_run(self, run_id: str) -> api.Run:
        """Cancel an open run, so that it has no final version."""
        return await self._call(api.Run, "POST", url_path("runs", run_id, "cancel"))

    async def score_other_versions(self, run_id: str) -> api.Run:
        """Score an ended run's other versions on the hidden workloads, as unofficial results. Operators only."""
        return await self._call(api.Run, "POST", url_path("runs", run_id, "score-others"))

    async def run_board(
        self,
        problem: str | None = None,
        *,
        owner: str | None = None,
        tasks: Sequence[str] = (),
        merge: Sequence[str] = (),
        gpu: str | None = None,
        all_problems: bool = False,
    ) -> api.Board:
        """Return the leaderboard of runs. Operators only.

        `tasks` names the tasks to average over, by their ids or the leading parts of ids. Give either that or
        `problem`, which names one task. The other arguments work as in `leaderboard`.
        """
        filters = {"problem": problem, "owner": owner, "tasks": comma_separated(tasks), "merge": comma_separated(merge)}
        params = without_none({**filters, "gpu": gpu, "all_problems": all_problems})
        return await self._call(api.Board, "GET", "leaderboards/runs", params=params)


def _is_judged(run: api.Run) -> bool:
    """Return whether every result that the caller can see in the run has ended."""
    results = [run.result]
    for version in run.versions:
        results += [version.development, version.unofficial]
    return all(result.ended for result in results if result)
