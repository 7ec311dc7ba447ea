"""Client calls for optimisation challenges: rounds, teams and entries."""

from collections.abc import AsyncIterator

from fjudge import api
from fjudge.client.connection import Connection, key_header, url_path


class ChallengeCalls(Connection):
    def rounds(self) -> AsyncIterator[api.Round]:
        """List the rounds, in the order in which they open."""
        return self._pages(api.Page[api.Round], "rounds", {})

    async def set_round(self, name: str, plan: api.RoundPlan) -> api.Round:
        """Create a round, or replace its settings. Operators only."""
        return await self._call(api.Round, "PUT", url_path("rounds", name), plan)

    def standings(self, round_name: str, track: api.Track = "main") -> AsyncIterator[api.Standing]:
        """List the teams of one track in a round, ranked by their best entries."""
        return self._pages(api.Page[api.Standing], url_path("rounds", round_name, "standings"), {"track": track})

    async def team(self) -> api.Team:
        """Return your own team."""
        return await self._call(api.Team, "GET", "team")

    def teams(self) -> AsyncIterator[api.Team]:
        """List all teams. Operators only."""
        return self._pages(api.Page[api.Team], "teams", {})

    async def set_team(self, name: str, plan: api.TeamPlan) -> api.Team:
        """Create or update a team. Operators only."""
        return await self._call(api.Team, "PUT", url_path("teams", name), plan)

    async def enter(self, wanted: api.NewEntry, *, idempotency_key: str | None = None) -> api.Entry:
        """Make an entry for your team in a round."""
        return await self._call(api.Entry, "POST", "entries", wanted, headers=key_header(idempotency_key))

    async def entry(self, entry_id: str, *, wait_s: float = 0) -> api.Entry:
        """Return an entry, waiting up to `wait_s` seconds for it to end. An `open` entry is returned at once."""
        path = url_path("entries", entry_id)
        return await self._poll(api.Entry, path, wait_s, lambda entry: entry.ended or entry.state == "open")

    def entries(self) -> AsyncIterator[api.Entry]:
        """List your team's entries. An operator sees those of all teams."""
        return self._pages(api.Page[api.Entry], "entries", {})

    async def download_instance(self, entry_id: str, instance_id: str) -> bytes:
        """Download an instance of a Self-hosted entry. The first download starts the instance's clock."""
        return await self._send("POST", url_path("entries", entry_id, "instances", instance_id))

    async def upload_solution(self, entry_id: str, instance_id: str, solution: bytes) -> api.Entry:
        """Upload the solution to an instance of a Self-hosted entry. The first accepted upload is final."""
        path = url_path("entries", entry_id, "instances", instance_id, "solution")
        return self._decode(await self._send("PUT", path, solution), api.Entry)

    async def finish_entry(self, entry_id: str) -> api.Entry:
        """Close a Self-hosted entry, so that its uploads are checked."""
        return await self._call(api.Entry, "POST", url_path("entries", entry_id, "finish"))
