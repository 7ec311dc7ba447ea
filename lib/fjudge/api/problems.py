"""Problems as their users see them."""

from typing import Annotated, Any, Literal

from msgspec import Struct

from fjudge.api.basics import doc


class Problem(Struct, frozen=True, kw_only=True):
    """The public description of a problem. A problem accepts submissions whatever its status."""

    id: str
    kind: Annotated[str, doc("`algorithmic`, `research`, `optimization` or `paper`.")]
    version: Annotated[str, doc("A digest of the problem's files and settings.")]
    statement: str
    limits: dict[str, int | bool]
    feedback: Annotated[str, doc("How much of a result its submitter sees: `full`, `cases`, `score` or `none`.")]
    status: Annotated[
        Literal["preparing", "ready", "broken", "lacking"],
        doc(
            "`preparing` until the checker or environment is built, and `broken` if that fails. "
            "`lacking` while the problem needs something from the operator."
        ),
    ]
    message: Annotated[str, doc("Why the problem is `broken` or `lacking`, or a caveat about using it.")] = ""
    detail: Annotated[str | None, doc("More on `message`, such as a build log. Only operators see it.")] = None
    lacks: Annotated[list[str], doc("What the operator must still provide, such as a data set or a GPU.")] = []
    fetchable: Annotated[bool, doc("Whether `fjudge problems fetch` can download any of what it lacks.")] = False
    settings: Annotated[dict[str, str], doc("The settings that an operator has changed.")] = {}
    files: Annotated[list[str], doc("The names of the problem's public files.")] = []
    about: Annotated[dict[str, Any], doc("Further facts that depend on the kind, such as schemas.")] = {}


class Imported(Struct, frozen=True):
    """The result of importing or amending a problem."""

    id: str
    version: str
    change: Literal["created", "updated", "unchanged"]
