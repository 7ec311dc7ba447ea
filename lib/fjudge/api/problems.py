"""Problems as their users see them."""

from typing import Annotated, Any, Literal

from msgspec import Struct

from fjudge.api.basics import doc

CheckState = Literal["unchecked", "waiting", "checking", "checked"]


class Finding(Struct, frozen=True):
    """A fault that the problem check has found in a version of a problem."""

    level: Annotated[
        Literal["broken", "warning"],
        doc("`broken` for a fault that the problem's author should mend. A `warning` may be harmless."),
    ]
    check: Annotated[str, doc("The name of the check that found it, such as `checker_fails`.")]
    message: Annotated[str, doc("What was found, as plain text.")]
    voids_scores: Annotated[
        bool, doc("Whether the problem's scores mean nothing because of it. Leaderboards then leave the problem out.")
    ] = False


_CheckState = Annotated[
    CheckState,
    doc(
        "How far the background check of this version has got. It is `unchecked` if none was asked for, `waiting` "
        "while the problem is being built or lacks something, and `checking` while its jobs are queued or running."
    ),
]
_CheckMessage = Annotated[str, doc("Why the check is `waiting`, if not for a build. Only operators see it.")]
_Findings = Annotated[
    list[Finding],
    doc(
        "What the last finished check of this version found. Only operators see the findings themselves, which "
        "can quote hidden data or show how to cheat. Others see a summary of those that affect scores."
    ),
]


class VersionCheck(Struct, frozen=True, kw_only=True):
    """The check of one version of a problem. While a check is repeated, it has the findings of the one before."""

    check_state: _CheckState
    check_message: _CheckMessage = ""
    findings: _Findings = []


class Problem(Struct, frozen=True, kw_only=True):
    """The public description of a problem. A problem accepts submissions whatever its status."""

    id: Annotated[str, doc("The kind, a slash and a name, such as `algorithmic/43`.")]
    kind: Annotated[str, doc("`algorithmic`, `research`, `optimization` or `paper`.")]
    version: Annotated[str, doc("A digest of the problem's files and settings.")]
    statement: Annotated[str, doc("The statement as its author wrote it, usually in Markdown.")]
    limits: Annotated[
        dict[str, int | bool], doc("The limits on a solution, which depend on the kind, such as `time_ms`.")
    ]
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
    check_state: _CheckState = "unchecked"
    check_message: _CheckMessage = ""
    findings: _Findings = []


class Imported(Struct, frozen=True):
    """The result of importing or amending a problem."""

    id: Annotated[str, doc("The problem's id.")]
    version: Annotated[str, doc("The digest of the version that is now current.")]
    change: Annotated[
        Literal["created", "updated", "unchanged"],
        doc("Whether the problem is new, has another version than before, or has the same one."),
    ]
