"""Client calls for leaderboards and rejudging. All of them need an operator's token."""

from collections.abc import AsyncIterator, Sequence
from typing import Any, Literal

from fjudge import api
from fjudge.client.connection import Connection, comma_separated, key_header, url_path, without_none


class ReportCalls(Connection):
    async def leaderboard(
        self,
        *,
        problem: str | None = None,
        batch: str | None = None,
        owner: str | None = None,
        convention: api.Convention = "by_model",
        merge: Sequence[str] = (),
        isolation: api.Isolation = "isolated",
        gpu: str | None = None,
        k: int = 5,
        kind: str | None = None,
        play: api.Play | Literal["all"] | None = None,
        network: api.NetworkAccess | None = None,
        all_problems: bool = False,
    ) -> api.Leaderboard:
        """Return the leaderboard of models. Operators only.

        `problem` is a problem id or the leading parts of ids, such as a kind. `batch` is a batch's name, and `owner` is
        a token's id. `merge` lists the ids of tokens that count as one owner; `["all"]` merges every token.
        `isolation="in_process"` ranks the attempts that ran in their evaluator's process, which are otherwise left out.
        `gpu` names the one GPU whose results count, such as "h100", or is "none". The default has the most results.
        `k` is the number of attempts in the figures whose names end in `_at_k`.
        `kind` and `play` choose the kind of problem and the way of playing, and "all" mixes them. The defaults have the
        most attempts. `all_problems` includes the problems whose scores mean nothing.
        `network` counts only the episodes that had that network access.

        Read the result's `warnings`: they name all that is left out.
        """
        filters = {
            "problem": problem,
            "batch": batch,
            "owner": owner,
            "convention": convention,
            "merge": merge,
            "isolation": isolation,
            "gpu": gpu,
            "k": k,
            "kind": kind,
            "play": play,
            "network": network,
            "all_problems": all_problems,
        }
        return await self._call(api.Leaderboard, "GET", "leaderboards/models", params=_board_params(filters))

    async def heat_map(self, /, *, figure: api.Figure = "score_at_1", **filters: Any) -> api.HeatMap:
        """Return one figure for each row of a leaderboard, on each problem. Operators only.

        `filters` are the arguments of `leaderboard`.
        """
        params = _board_params({**filters, "figure": figure})
        return await self._call(api.HeatMap, "GET", "leaderboards/heat-map", params=params)

    async def compare(
        self, /, first: str, second: str, *, figure: api.Figure = "score_at_1", **filters: Any
    ) -> api.Comparison:
        """Compare two rows of a leaderboard, problem by problem. Operators only.

        Name each row by its `id`, or by its model if no other row has the same. `filters` are the arguments of
        `leaderboard`.
        """
        params = _board_params({**filters, "first": first, "second": second, "figure": figure})
        return await self._call(api.Comparison, "GET", "leaderboards/comparison", params=params)

    async def start_rejudge(self, wanted: api.NewRejudge, *, idempotency_key: str | None = None) -> api.Rejudge:
        """Start judging submissions again on their problems' current versions. Operators only.

        No official result changes until you call `apply_rejudge`.
        """
        return await self._call(api.Rejudge, "POST", "rejudges", wanted, headers=key_header(idempotency_key))

    async def rejudge(self, rejudge_id: str) -> api.Rejudge:
        """Return a rejudge, with its progress. Operators only."""
        return await self._call(api.Rejudge, "GET", url_path("rejudges", rejudge_id))

    def rejudges(self) -> AsyncIterator[api.Rejudge]:
        """List the rejudges, newest first. Operators only."""
        return self._pages(api.Page[api.Rejudge], "rejudges", {})

    def rejudge_changes(self, rejudge_id: str) -> AsyncIterator[api.Change]:
        """List the submissions whose result in a rejudge differs from their earlier one. Operators only."""
        return self._pages(api.Page[api.Change], url_path("rejudges", rejudge_id, "changes"), {})

    async def apply_rejudge(self, rejudge_id: str) -> api.Rejudge:
        """Make all the new scores of a `ready` rejudge official at once. Operators only."""
        return await self._call(api.Rejudge, "POST", url_path("rejudges", rejudge_id, "apply"))

    async def discard_rejudge(self, rejudge_id: str) -> api.Rejudge:
        """Stop a rejudge, and leave the official results as they are. Operators only."""
        return await self._call(api.Rejudge, "POST", url_path("rejudges", rejudge_id, "discard"), timeout=3600)

    async def history(self, submission_id: str) -> list[api.Judgement]:
        """Return all of a submission's results, oldest first. Operators only."""
        page = await self._call(api.Page[api.Judgement], "GET", url_path("submissions", submission_id, "history"))
        return page.items


def _board_params(filters: dict[str, Any]) -> dict[str, Any]:
    return without_none(filters | {"merge": comma_separated(filters.get("merge", ()))})
