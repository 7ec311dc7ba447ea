"""The templates' filters, which turn values into text for people."""

import datetime
import json
import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from markupsafe import Markup, escape

from fjudge import api
from fjudge.kinds.optimization.spec import slug_of
from fjudge.kinds.registry import kind_of

_LABELS = {
    "optimization": "Optimisation",
    "minimize": "Minimise",
    "maximize": "Maximise",
    "self_hosted": "Self-hosted",
    "time_ms": "Time limit",
    "memory_bytes": "Memory",
    "run_s": "Time for a run",
    "gpu": "GPU",
}
_MAX_HIGHLIGHTED_CHARACTERS = 32 << 10
# In an annotated example: an object's key, or a type in angle brackets.
_KEY_OR_TYPE = re.compile(r'(?P<key>"[^"\n]{0,200}"(?=:))|(?P<type><[A-Za-z][^<>\n]{0,200}>)')


def label(name: str) -> str:
    """Return the heading for one of the API's names, such as `train_calls`."""
    return _LABELS.get(name) or name.replace("_", " ").capitalize()


def sentence(message: str) -> str:
    """Return one of the judge's messages with a capital letter and a full stop."""
    return f"{message[:1].upper()}{message[1:].removesuffix('.')}."


def number(value: float) -> str:
    """Return a number with up to six significant digits, or all of its whole digits."""
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"


def duration(ms: float) -> str:
    for unit, size in (("h", 3_600_000), ("min", 60_000)):
        if ms > 300_000 and ms % size == 0:  # the time classes, of up to 300 s, go by their seconds
            return f"{number(ms / size)} {unit}"
    return f"{number(ms / 1000)} s" if ms >= 1000 else f"{number(ms)} ms"


def size(count: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >> shift:
            return f"{round(count / (1 << shift), 1):g} {unit}"
    return f"{count} B"


def moment(time: datetime.datetime) -> Markup:
    utc = time.astimezone(datetime.UTC)
    return Markup('<time datetime="{}">{} {} UTC</time>').format(utc.isoformat(), utc.day, f"{utc:%b %Y, %H:%M}")


def fact(value: object, name: str) -> str:
    """Return a limit or a rule as text. Its name ends in its unit, if it has one."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    if isinstance(value, int) and name.endswith("_bytes"):
        return size(value)
    if isinstance(value, int) and name.endswith(("_ms", "_s")):
        return duration(value if name.endswith("_ms") else 1000 * value)
    return str(value)


def extension(problem: api.Problem) -> str:
    """Return the usual extension of a solution's file, with its dot."""
    return problem.about.get("extension") or kind_of(problem.id).extensions[0]


def as_text(value: object) -> str:
    """Return text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def annotated(example: str) -> Markup:
    """Return an annotated example with its keys and types marked."""
    parts = []
    end = 0
    for match in _KEY_OR_TYPE.finditer(example[:_MAX_HIGHLIGHTED_CHARACTERS]):
        marked = Markup('<span class="{}">{}</span>').format(match.lastgroup, match.group())
        parts += [escape(example[end : match.start()]), marked]
        end = match.end()
    return Markup().join([*parts, example[end:]])


FILTERS: Mapping[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (label, sentence, number, duration, size, moment, fact, as_text, annotated)},
    "shell": shlex.quote,
    "slug": slug_of,
}
