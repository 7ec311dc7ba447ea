"""Problems as their users see them."""

from typing import Any, Literal

from msgspec import Struct


class Problem(Struct, frozen=True, kw_only=True):
    """`status` is `preparing` until its checker or environment is built. It takes submissions in any status.

    It is `lacking` while it needs something from the operator, and `lacks` says what.
    `files` are the names of its public ones, and `about` is what its kind adds, such as schemas.
    """

    id: str
    kind: str
    version: str
    statement: str
    limits: dict[str, int | bool]
    feedback: str
    status: Literal["preparing", "ready", "broken", "lacking"]
    message: str = ""
    detail: str | None = None
    lacks: list[str] = []
    settings: dict[str, str] = {}
    files: list[str] = []
    about: dict[str, Any] = {}


class Imported(Struct, frozen=True):
    id: str
    version: str
    change: Literal["created", "updated", "unchanged"]
