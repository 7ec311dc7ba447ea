"""Client calls that manage and monitor the judge. All of them need an operator's token."""

from collections.abc import AsyncIterator
from urllib.parse import quote

from fjudge import api
from fjudge.client.connection import Connection, key_header, url_path


class OperatorCalls(Connection):
    async def create_token(self, wanted: api.NewToken, *, idempotency_key: str | None = None) -> api.Token:
        """Create a token. Its `token` field holds the secret, which no other call returns. Operators only."""
        return await self._call(api.Token, "POST", "tokens", wanted, headers=key_header(idempotency_key))

    def tokens(self) -> AsyncIterator[api.Token]:
        """List the tokens, without their secrets. Operators only."""
        return self._pages(api.Page[api.Token], "tokens", {})

    async def revoke_token(self, token_id: str) -> api.Token:
        """Revoke a token. Operators only."""
        return await self._call(api.Token, "POST", url_path("tokens", token_id, "revoke"))

    async def set_quota(self, token_id: str, quota: api.Quota) -> api.Token:
        """Replace a token's quota. Operators only."""
        return await self._call(api.Token, "PUT", url_path("tokens", token_id, "quota"), quota)

    async def check_problem(self, problem_id: str) -> api.Problem:
        """Have a problem checked in the background. `problem` gives the check's state and findings. Operators only."""
        return await self._call(api.Problem, "POST", f"problems/{quote(problem_id)}/-/check")

    async def collect_garbage(self) -> api.Collected:
        """Remove the stored files that nothing refers to, and wait until that is done. Operators only."""
        return await self._call(api.Collected, "POST", "gc", timeout=24 * 3600)

    def workers(self) -> AsyncIterator[api.Worker]:
        """List the workers that have sent a heartbeat recently. Operators only."""
        return self._pages(api.Page[api.Worker], "workers", {})

    async def drain_worker(self, worker_id: str) -> None:
        """Tell a worker to finish its jobs and exit. Operators only."""
        await self._send("POST", url_path("workers", worker_id, "drain"))

    def queues(self) -> AsyncIterator[api.Backlog]:
        """List the queues, each with its unfinished jobs and its workers. Operators only."""
        return self._pages(api.Page[api.Backlog], "queues", {})

    def dead_letters(self) -> AsyncIterator[api.Submission]:
        """List the submissions that got no score through the judge's own fault, newest first. Operators only."""
        return self._pages(api.Page[api.Submission], "dead-letters", {})

    async def retry(self, submission_id: str) -> api.Submission:
        """Judge a submission that ended in `error` again, on the same problem version. Operators only."""
        return await self._call(api.Submission, "POST", url_path("submissions", submission_id, "retry"))

    async def timeline(self, submission_id: str) -> list[api.Step]:
        """Return a submission's jobs, with their times and failures. Operators only."""
        page = await self._call(api.Page[api.Step], "GET", url_path("submissions", submission_id, "timeline"))
        return page.items

    def actions(self) -> AsyncIterator[api.Action]:
        """List the changes that operators have made or tried to make, newest first. Operators only."""
        return self._pages(api.Page[api.Action], "actions", {})
