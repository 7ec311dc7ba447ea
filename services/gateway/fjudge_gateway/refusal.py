"""A request that we will not carry out, with the status and the cause to answer it with."""

from collections.abc import Mapping


class Refusal(Exception):
    def __init__(
        self, status: int, detail: str, *, field: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        self.status = status
        self.detail = f"{field}: {detail}" if field else detail
        self.field = field
        self.headers = headers or {}
        super().__init__(self.detail)
