"""Calls that need an operator's token."""

from collections.abc import Iterator

from fjudge import api
from fjudge.client.connection import Connection, path_of


class OperatorCalls(Connection):
    def create_token(self, wanted: api.NewToken) -> api.Token:
        return self._call(api.Token, "POST", "tokens", wanted)

    def tokens(self) -> Iterator[api.Token]:
        return self._pages(api.Page[api.Token], "tokens", {})

    def revoke_token(self, token_id: str) -> api.Token:
        return self._call(api.Token, "POST", path_of("tokens", token_id, "revoke"))

    def set_quota(self, token_id: str, quota: api.Quota) -> api.Token:
        return self._call(api.Token, "PUT", path_of("tokens", token_id, "quota"), quota)

    def collect_garbage(self) -> api.Collected:
        return self._call(api.Collected, "POST", "gc", timeout=24 * 3600)

    def workers(self) -> Iterator[api.Worker]:
        return self._pages(api.Page[api.Worker], "workers", {})
