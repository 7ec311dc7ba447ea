"""Rounds, teams and entries."""

from collections.abc import Iterator

import msgspec

from fjudge import api
from fjudge.client.connection import Connection, keyed, path_of


class ChallengeCalls(Connection):
    def rounds(self) -> Iterator[api.Round]:
        return self._pages(api.Page[api.Round], "rounds", {})

    def set_round(self, name: str, plan: api.RoundPlan) -> api.Round:
        return self._call(api.Round, "PUT", path_of("rounds", name), plan)

    def standings(self, round_name: str, track: api.Track = "main") -> Iterator[api.Standing]:
        return self._pages(api.Page[api.Standing], path_of("rounds", round_name, "standings"), {"track": track})

    def team(self) -> api.Team:
        return self._call(api.Team, "GET", "team")

    def teams(self) -> Iterator[api.Team]:
        return self._pages(api.Page[api.Team], "teams", {})

    def set_team(self, name: str, plan: api.TeamPlan) -> api.Team:
        return self._call(api.Team, "PUT", path_of("teams", name), plan)

    def enter(self, wanted: api.NewEntry, *, idempotency_key: str | None = None) -> api.Entry:
        return self._call(api.Entry, "POST", "entries", wanted, headers=keyed(idempotency_key))

    def entry(self, entry_id: str, *, wait_s: float = 0) -> api.Entry:
        """The entry, once it has ended or `wait_s` has passed. One that is open comes at once."""
        return self._await(api.Entry, path_of("entries", entry_id), wait_s, lambda it: it.ended or it.state == "open")

    def entries(self) -> Iterator[api.Entry]:
        return self._pages(api.Page[api.Entry], "entries", {})

    def download_instance(self, entry_id: str, instance_id: str) -> bytes:
        """The first call starts the instance's clock."""
        return self._send("POST", path_of("entries", entry_id, "instances", instance_id)).content

    def upload_solution(self, entry_id: str, instance_id: str, solution: bytes) -> api.Entry:
        path = path_of("entries", entry_id, "instances", instance_id, "solution")
        return msgspec.json.decode(self._send("PUT", path, solution).content, type=api.Entry)

    def finish_entry(self, entry_id: str) -> api.Entry:
        return self._call(api.Entry, "POST", path_of("entries", entry_id, "finish"))
