"""Jobs as data: what a kind's planning step asks for, and what a worker is given."""

import enum
from dataclasses import dataclass

import msgspec
from msgspec import Struct


class Queue(enum.StrEnum):
    COMPILE = "compile"
    JUDGE = "judge"


class Work(Struct, frozen=True, kw_only=True):
    action: str
    queue: str
    task: msgspec.Raw  # the action's own record: digests and limits
    cores: int = 1
    shared: bool = False  # done once for everything that asks for the same task


@dataclass(frozen=True)
class Action[Task, Result]:
    """One sort of job, with the types of its task and its result."""

    name: str
    queue: str
    task_type: type[Task]
    result_type: type[Result]

    def work(self, task: Task, *, shared: bool = False) -> Work:
        encoded = msgspec.Raw(msgspec.json.encode(task, order="sorted"))
        return Work(action=self.name, queue=self.queue, task=encoded, shared=shared)

    def read(self, result: bytes) -> Result:
        return msgspec.json.decode(result, type=self.result_type)
