"""Listings go by key, not by offset, so a page costs the same anywhere and new rows shift nothing."""

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct

from fjudge import api
from fjudge_gateway.refusal import Refusal


class PageQuery(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: Annotated[api.Label, Meta(description="The `next` of the page before")] | None = None

    def number_cursor(self, start: int) -> int:
        if self.cursor is None:
            return start
        if not is_number(self.cursor):
            raise Refusal(422, "not the `next` of an earlier page", field="cursor")
        return int(self.cursor)

    def newest_first_cursor(self) -> int:
        return self.number_cursor(2**63 - 1)

    def cut[Row](self, rows: list[Row], key: Callable[[Row], object]) -> tuple[list[Row], str | None]:
        """This page's rows and its `next`, from rows that were fetched with a limit of one more."""
        return rows[: self.limit], str(key(rows[self.limit - 1])) if len(rows) > self.limit else None


def is_number(text: str) -> bool:
    """Whether it fits a bigint column."""
    return text.isascii() and text.isdigit() and len(text) <= 18
