"""Encodes texts and results as the blocks and server-sent events that ORS clients parse."""

import json
from typing import Any

import msgspec

from fjudge import api

_MAX_EVENT_CHARACTERS = 4096


def of_result(result: api.ToolResult) -> bytes:
    """Encode a tool's result as `chunk` events and an `end` event, or as an `error` event if the judge failed."""
    if result.fault:
        return event("error", result.text)
    document: dict[str, Any]
    if result.refusal:
        document = {"ok": False, "error": result.text, "reason": result.refusal}
    else:
        output = {
            "blocks": text_blocks(result.text),
            "metadata": result.metadata or None,
            "reward": result.reward,
            "finished": result.finished,
        }
        document = {"ok": True, "output": output}
    # Clients strip each event's line, which would lose a space at a chunk's edge. So the JSON has no white space.
    text = json.dumps(msgspec.to_builtins(document), separators=(",", ":")).replace(" ", r"\u0020")
    starts = range(0, len(text), _MAX_EVENT_CHARACTERS)
    *chunks, last = (text[start : start + _MAX_EVENT_CHARACTERS] for start in starts)
    return b"".join(event("chunk", chunk) for chunk in chunks) + event("end", last)


def event(name: str, data: str) -> bytes:
    """Encode a server-sent event, with its data collapsed to one line."""
    return f"event: {name}\ndata: {' '.join(data.split())}\n\n".encode(errors="replace")


def text_blocks(text: str) -> list[dict[str, Any]]:
    return [{"type": "text", "text": text, "detail": None}]
