"""Names rows, and formats figures and lists, in the same way for every form of a leaderboard."""

import collections
from collections.abc import Sequence

from msgspec.structs import replace

from fjudge import api

type Row = api.LeaderboardRow | api.BoardRow

# What a caption calls each `api.Play`. The gateway's `leaderboards/attempts.py` says which attempts belong to it.
PLAYS = {
    "single": "single solutions",
    "episode": "episodes",
    "episode_with_evaluations": "episodes with evaluations",
    "run": "runs",
}
_NETWORKS = {"none": "no network", "allowlist": "allowlist", "open": "OPEN NETWORK"}
_FORMATS = {"score": ".2f", "rate": ".1%", "rating": ".0f"}
FIGURE_UNITS = _FORMATS.keys()


def number(value: float, unit: str, sign: str = "") -> str:
    """Format a figure, given its `api.Column.unit`. Pass `+` to show the sign of a difference."""
    return f"{value:{sign}z{_FORMATS[unit]}}"


def interval(estimate: api.Estimate, unit: str, sign: str = "") -> str:
    """Format an estimate's interval. The text is empty if it has none."""
    if estimate.low is None or estimate.high is None:
        return ""
    return f"{number(estimate.low, unit, sign)} to {number(estimate.high, unit, sign)}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(names: Sequence[str], most: int = 20) -> str:
    """Join names with commas. Past `most`, say only how many more there are."""
    shown = ", ".join(names[:most])
    return f"{shown}, and {counted(len(names) - most, 'other')}" if len(names) > most else shown


def visible(text: str) -> str:
    """Replace each character that prints as nothing with its escape, so that unlike names never look alike."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _terms(row: Row) -> str:
    """Return what a label says about how a row's episodes were played. It is empty for other rows."""
    if isinstance(row, api.BoardRow) or not row.network_access:
        return ""
    evaluations = f", {counted(row.evaluations, 'evaluation')}" if row.evaluations else ""
    return f" [{_NETWORKS[row.network_access]}{evaluations}]"


def labelled[R: Row](rows: Sequence[R]) -> list[R]:
    """Give each row its label: its model, any harness and terms, and as much of its owner as tells it apart."""
    labels = [(f"{row.model} ({row.harness})" if row.harness else row.model) + _terms(row) for row in rows]
    owner_names = [f" by {', '.join(row.owners)}" for row in rows]
    owner_ids = [f" [{', '.join(getattr(row, 'owner_ids', row.owners))}]" for row in rows]
    places = [f" #{place}" for place in range(1, len(rows) + 1)]  # for a model that is named like another's label
    for suffixes in (owner_names, owner_ids, places):
        uses = collections.Counter(labels)
        labels = [label + suffix * (uses[label] > 1) for label, suffix in zip(labels, suffixes, strict=True)]
    return [replace(row, label=label) for row, label in zip(rows, labels, strict=True)]
