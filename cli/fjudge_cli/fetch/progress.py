"""Shows a download's progress on stderr: as a bar on a terminal, and otherwise as an occasional line."""

import contextlib
import time
from collections.abc import Iterator

from rich import filesize
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeElapsedColumn, TransferSpeedColumn

from fjudge_cli import display

_LINE_INTERVAL_S = 30


class Meter:
    """The progress of one download, which goes through stages such as pulling and uploading."""

    def __init__(self, bar: Progress) -> None:
        self._bar = bar
        self._task_id = bar.add_task("", total=None)
        self._last_line_at = time.monotonic()

    def start(self, stage: str, total_bytes: int | None = None) -> None:
        self._bar.remove_task(self._task_id)  # a total cannot be reset to unknown
        self._task_id = self._bar.add_task(display.escape_controls(stage), total=total_bytes)

    def advance(self, size: int) -> None:
        self._bar.advance(self._task_id, size)
        if not self._bar.console.is_terminal and time.monotonic() - self._last_line_at > _LINE_INTERVAL_S:
            self._last_line_at = time.monotonic()
            (task,) = self._bar.tasks
            total = f" of {filesize.decimal(int(task.total))}" if task.total else ""
            display.note(f"  {task.description}: {filesize.decimal(int(task.completed))}{total}")


@contextlib.contextmanager
def show_progress(title: str) -> Iterator[Meter]:
    """Print `title`, and show a meter below it until the block ends."""
    display.note(title)
    console = Console(stderr=True)
    stage = TextColumn("  {task.description}", markup=False)
    columns = (stage, BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        yield Meter(bar)
