"""The options of a `Rewarder`."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Where the judge is, and how long to wait for it."""

    url: str | None = None
    """The judge's URL. This and `token` default to what `Client` uses, and are looked up at each step."""
    token: str | None = field(default=None, repr=False)
    deadline_s: float = 1500
    """How long a step may take. The default is under the 30 minutes that TRL's processes wait for each other."""
    retries: int = 2
    """How many more times a solution is submitted if it ends in `error`."""
    outage_s: float = 120
    """How long the judge may stay unreachable before the step gives up."""
    starts_in_thinking: bool = False
    """Whether the prompt opens `<think>`, so that a completion with no `</think>` was cut off."""
    as_source: bool = False
    """Whether each completion is a source file already, and is judged as it is."""
    batch: str | None = None
    """A name by which to list the submissions."""
    model: str | None = None
    """If set, every completion is an attempt of this model on the leaderboards, even an empty or a repeated one.

    Attempts are never cancelled. One that outlasts the step has no reward, but counts there once it is judged.
    """
    harness: str | None = None

    def __post_init__(self) -> None:
        if not self.deadline_s > 0:
            raise ValueError(f"deadline_s must be above 0, not {self.deadline_s}")
        if not (self.retries >= 0 and self.outage_s >= 0):
            raise ValueError("retries and outage_s cannot be negative")
