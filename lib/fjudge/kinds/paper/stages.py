"""Groups a Dockerfile's instructions into stages."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fjudge.kinds.paper import dockerfile, variables
from fjudge.kinds.paper.dockerfile import Instruction, Unreproducible, is_within
from fjudge.kinds.paper.spec import DATASETS

WITHOUT_EFFECT = ("USER", "LABEL", "CMD", "ENTRYPOINT", "EXPOSE")  # the instructions that a jail has no use for


@dataclass
class Stage:
    """A FROM, and the instructions that follow it."""

    name: str  # its number, if the Dockerfile gives it no name
    base: str  # an image, or the name of an earlier stage
    parent: str | None  # that earlier stage
    instructions: list[Instruction] = field(default_factory=list)


@dataclass
class Stages:
    """A whole Dockerfile."""

    arguments: dict[str, str]  # those before the first FROM, which apply to a FROM and to an ARG with no default
    by_name: dict[str, Stage] = field(default_factory=dict)  # in order
    obstacles: list[str] = field(default_factory=list)  # why some of those arguments are not known

    def lineage(self, name: str) -> list[Stage]:
        """Return the stages that a stage starts from, oldest first, and then the stage."""
        stages = [self.by_name[name]]
        while parent := stages[0].parent:
            stages.insert(0, self.by_name[parent])
        return stages

    def are_alike(self, first: str, second: str) -> bool:
        """Return whether two stages have the same base image and the same steps, apart from copying data sets."""

        def recipe(name: str) -> tuple[str, list[Instruction]]:
            stages = self.lineage(name)
            steps = [each for stage in stages for each in stage.instructions if _shapes_image(each)]
            return stages[0].base, steps

        return recipe(first) == recipe(second)


def read(text: str, arguments: Mapping[str, str]) -> Stages:
    """Read a Dockerfile, given the values of build arguments that have no default. Raises ValueError if invalid."""
    stages = Stages(dict(arguments))
    stage = None
    for instruction in dockerfile.read_instructions(text):
        if instruction.keyword == "FROM":
            stage = _start_stage(instruction, stages)
            stages.by_name[stage.name] = stage
        elif stage:
            stage.instructions.append(instruction)
        elif instruction.keyword == "ARG":
            _add_arguments(instruction, stages)
        else:
            raise ValueError(f"{instruction.keyword[:40]!r} comes before the first FROM")
    if not stage:
        raise ValueError("it has no FROM")
    return stages


def _shapes_image(instruction: Instruction) -> bool:
    copies_dataset = instruction.keyword == "COPY" and is_within(instruction.text.rpartition(" ")[2], [DATASETS])
    return not copies_dataset and instruction.keyword not in WITHOUT_EFFECT


def _add_arguments(instruction: Instruction, stages: Stages) -> None:
    try:
        assigned = variables.assignments(instruction, stages.arguments)
    except Unreproducible as obstacle:
        stages.obstacles.append(str(obstacle))
        return
    stages.arguments |= {name: value for name, value in assigned.items() if value is not None}


def _start_stage(instruction: Instruction, stages: Stages) -> Stage:
    base, *rest = instruction.text.split() or [""]
    name = rest[-1].lower() if rest else str(len(stages.by_name))
    if name in stages.by_name:
        raise ValueError(f"two stages are named {name}")
    try:
        base = variables.expand(base, stages.arguments) or base
    except Unreproducible as obstacle:
        stages.obstacles.append(str(obstacle))
    return Stage(name, base, base.lower() if base.lower() in stages.by_name else None)
