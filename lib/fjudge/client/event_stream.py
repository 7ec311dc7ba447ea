"""Parses a stream of server-sent events."""


class EventParser:
    """Takes a stream's bytes in chunks of any size, and returns the data of the events that they complete."""

    def __init__(self) -> None:
        self._partial_line = bytearray()
        self._data_lines: list[bytes] = []
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        rest = chunk.removeprefix(b"\n") if self._after_cr else chunk  # a CRLF may be split between two chunks
        self._after_cr = chunk.endswith(b"\r")
        events = []
        for piece in rest.splitlines(keepends=True):
            self._partial_line += piece
            if not piece.endswith((b"\r", b"\n")):
                break
            line = bytes(self._partial_line).rstrip(b"\r\n")
            self._partial_line.clear()
            name, _, value = line.partition(b":")
            if name == b"data":
                self._data_lines.append(value.removeprefix(b" "))
            elif not line:
                if data := b"\n".join(self._data_lines):
                    events.append(data)
                self._data_lines.clear()
        return events
