"""Works out how to reproduce a verifier's Dockerfile without Docker, or why that cannot be done.

Each instruction is one of four things:

- a part of the usual layout, which the judge provides itself;
- an install of apt or pip packages, or an ENV, which the task's environment gets;
- a step that arranges or checks the task's own files, which is run in a jail before each judgement;
- anything else, such as a download or a compiler's install. The task then needs its image.

Nothing is left out in silence, because a judge that differs from the task's own gives wrong scores.
"""

import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from fjudge.kinds import folders
from fjudge.kinds.paper import shell_commands, stages, usual_layout, variables
from fjudge.kinds.paper.build_context import Context
from fjudge.kinds.paper.dockerfile import Instruction, Unreproducible, is_within, quote, split_shell
from fjudge.kinds.paper.pip_install import Packages
from fjudge.kinds.paper.spec import (
    CONFIG,
    DATASETS,
    GENERATED_CONFIG,
    STARTER,
    TASK_HOME,
    VERIFIER_HOME,
    BuildStage,
    Copy,
    Run,
)
from fjudge.kinds.paper.stages import Stages
from fjudge.text import read_text

BASE_IMAGE = re.compile(r"(\S+/)?(frontier-)?verifier-base([:@]\S+)?|ubuntu:24\.04(@\S+)?")
# FrontierCS's build passes the first of these arguments, and BuildKit the others.
_BUILD_ARGUMENTS = {"VERIFIER_BASE": "frontier-verifier-base"} | {
    machine + name: value
    for machine in ("BUILD", "TARGET")
    for name, value in (("ARCH", "amd64"), ("OS", "linux"), ("PLATFORM", "linux/amd64"))
}
_SHARED_MODULES_IMAGE = "task-tools"
_BASE_VARIABLES = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/frontier"}
# The files that FrontierCS's build generates, and the judge too, with their usual places.
_GENERATED = {
    f"{folder}/{name}": path
    for folder in ("generated", ".frontier-generated")
    for name, path in (
        ("judge/config.yaml", CONFIG),
        ("verifier/verifier.json", f"{VERIFIER_HOME}/verifier.json"),
        ("effective-task.toml", f"{VERIFIER_HOME}/effective-task.toml"),
    )
}
_KNOWN_OPTIONS = {"COPY": ("from", "chmod", "chown", "link"), "RUN": ("mount", "network")}
_APT_INSTALL = re.compile(r"(?:DEBIAN_FRONTEND=\w+ )?(?:apt-get (?:-\S+ )*install|sh \S+/apt_install\.sh) (.*)")
_PIP_INSTALL = re.compile(r"(?:PIP_BREAK_SYSTEM_PACKAGES=1 )?(?:pip3?|python3? -m pip) install (.*)")


@dataclass(frozen=True)
class Target:
    """A stage that is a verifier's image."""

    stage: BuildStage
    lineage: tuple[str, ...]  # the stages that it starts from, oldest first, and then itself
    datasets: dict[str, str]  # the names of the task's files that it has in DATASETS, by their paths there


@dataclass
class Build:
    """What it takes to reproduce some stages of a Dockerfile."""

    apt_names: list[str] = field(default_factory=list)
    packages: Packages = field(default_factory=Packages)
    stages: dict[str, BuildStage] = field(default_factory=dict)  # in the order in which to run them
    files: dict[str, Path] = field(default_factory=dict)  # those that the steps read, by name
    ignored: list[str] = field(default_factory=list)  # those of them that Docker would not see
    other_bases: list[str] = field(default_factory=list)  # base images that no pinned system stands in for
    obstacles: list[str] = field(default_factory=list)  # each completes the sentence "the Dockerfile ..."
    builds_into_task: bool = False  # an obstacle may change the task's own files
    builds_datasets: bool = False  # an obstacle may change the data sets
    targets: list[Target] = field(default_factory=list)
    targets_differ: bool = False


def read_build(text: str, context: Context, targets: Iterable[str | None]) -> Build:
    """Read the stages that the targets need; None is the last stage. Raises ValueError if the Dockerfile is invalid."""
    dockerfile = stages.read(text, _BUILD_ARGUMENTS)
    names = [target or list(dockerfile.by_name)[-1] for target in targets]
    for name in names:
        if name not in dockerfile.by_name:
            raise ValueError(f"it has no stage named {name}")
    reader = _Reader(dockerfile, context, names)
    for name in names:
        datasets = reader.read(name).datasets
        lineage = tuple(stage.name for stage in dockerfile.lineage(name))
        reader.build.targets.append(Target(reader.build.stages[name], lineage, datasets))
    reader.build.targets_differ = not all(dockerfile.are_alike(name, names[0]) for name in names)
    return reader.build


@dataclass
class _State:
    """What a stage has come to at one of its instructions. A stage shares the dictionaries with its parent."""

    is_shipped: bool  # whether the stage is part of the verifier's image, and not only a source of COPYs
    variables: Mapping[str, str] = field(default_factory=dict)
    arguments: Mapping[str, str] = field(default_factory=dict)
    folder: str = "/"
    copied: Mapping[str, str] = field(default_factory=dict)  # the names of copied files, by their paths in the image
    datasets: dict[str, str] = field(default_factory=dict)
    steps: list[Copy | Run] = field(default_factory=list)

    @property
    def environment(self) -> dict[str, str]:
        return {**self.arguments, **self.variables}


class _Reader:
    def __init__(self, dockerfile: Stages, context: Context, targets: Iterable[str]) -> None:
        self.build = Build(obstacles=list(dockerfile.obstacles))
        self._dockerfile = dockerfile
        self._context = context
        self._states: dict[str, _State] = {}
        self._shipped = {stage.name for target in targets for stage in dockerfile.lineage(target)}

    def read(self, name: str) -> _State:
        """Add a stage to the build, after the stages that it needs. Return what it comes to."""
        if name in self._states:
            return self._states[name]
        stage = self._dockerfile.by_name[name]
        state = _State(name in self._shipped)
        if stage.parent:
            state = replace(self.read(stage.parent), is_shipped=state.is_shipped, steps=[])
        elif not BASE_IMAGE.fullmatch(stage.base):
            image = stage.base.partition("@")[0]
            if state.is_shipped:
                self.build.other_bases.append(image)
            elif image != "scratch":
                self._add_obstacle(f"copies from the image {image}", "")
        for instruction in stage.instructions:
            try:
                self._read_instruction(instruction, state, name)
            except Unreproducible as obstacle:
                self._add_obstacle(str(obstacle), f"cd {state.folder} && {instruction.text}")
        self._states[name] = state
        self.build.stages[name] = BuildStage(name, stage.parent, tuple(state.steps), dict(state.variables))
        return state

    def _add_obstacle(self, obstacle: str, instruction_text: str) -> None:
        self.build.builds_into_task |= TASK_HOME in instruction_text
        self.build.builds_datasets |= any(
            DATASETS in shell_commands.relevant_part(command)
            for _, command in split_shell(instruction_text, ("&&", ";"))
        )
        if obstacle not in self.build.obstacles:
            self.build.obstacles.append(obstacle)

    def _read_instruction(self, instruction: Instruction, state: _State, stage_name: str) -> None:
        if instruction.keyword in stages.WITHOUT_EFFECT:
            return
        for option, _ in instruction.options:
            if option not in _KNOWN_OPTIONS.get(instruction.keyword, ()):
                raise Unreproducible(f"has {quote(f'{instruction.keyword} --{option}')}")
        match instruction.keyword:
            case "ARG" | "ENV":
                self._read_assignments(instruction, state)
            case "WORKDIR":
                folder = variables.expand(instruction.text, _BASE_VARIABLES | state.environment)
                state.folder = posixpath.normpath(posixpath.join(state.folder, folder))
                variables.check_length(len(state.folder))
            case "COPY" if not re.search(r"[$\[<]", instruction.text) and len(shlex.split(instruction.text)) > 1:
                self._read_copy(instruction, state, stage_name)
            case "RUN" if not re.match(r'\[\s*".*"\s*,|<<', instruction.text):
                self._read_run(instruction, state)
            case _:
                raise Unreproducible(f"has {quote(f'{instruction.keyword} {instruction.text}')}")

    def _read_assignments(self, instruction: Instruction, state: _State) -> None:
        for name, given in variables.assignments(instruction, _BASE_VARIABLES | state.environment).items():
            if instruction.keyword == "ENV":
                state.variables = {**state.variables, name: given or ""}
            elif (value := self._dockerfile.arguments.get(name) if given is None else given) is not None:
                if state.variables.get(name, value) != value:  # Docker's two builders disagree on which counts
                    raise Unreproducible(f"sets {name} with ENV and then with ARG")
                state.arguments = {**state.arguments, name: value}
            variables.check_length(sum(len(name) + len(value) for name, value in state.environment.items()))

    def _read_copy(self, instruction: Instruction, state: _State, stage_name: str) -> None:
        *sources, destination = shlex.split(instruction.text)
        target = posixpath.normpath(posixpath.join(state.folder, destination))
        into_folder = destination.endswith(("/", "/.")) or destination == "." or len(sources) > 1
        executable = _execute_bit(instruction)
        origins = instruction.values_of("from")
        if origins == [_SHARED_MODULES_IMAGE] and target == VERIFIER_HOME:
            return
        if origins:
            origin = self._read_origin(origins[0], stage_name)
            _check_target(target, state)
            state.steps += [Copy(source, target + "/" * into_folder, origin, executable) for source in sources]
            return
        for source in sources:
            path = posixpath.join(target, posixpath.basename(source)) if into_folder else target
            if _GENERATED.get(source) == path:
                if path == CONFIG:  # a step, because the steps before and after it may put another there
                    state.steps.append(Copy(GENERATED_CONFIG, CONFIG, None, None))
            elif is_within(target, [DATASETS]):
                self._read_datasets(source, target, into_folder, state)
            elif (source, target, executable) != ("repo", STARTER, None):
                names = self._find(source)
                slash = "/" * (into_folder or len(names) > 1)
                for name in names:
                    self._copy_from_task(Copy(name, target + slash, None, executable), state)

    def _read_origin(self, reference: str, current: str) -> str:
        """Add the stage that a COPY reads from, and return its name."""
        names = list(self._dockerfile.by_name)
        if reference.lower() not in names[: names.index(current)]:
            raise Unreproducible(f"copies from the image {reference.partition('@')[0]}")
        self.read(reference.lower())
        return reference.lower()

    def _copy_from_task(self, step: Copy, state: _State) -> None:
        path = step.target + posixpath.basename(step.source) * step.target.endswith("/")
        is_folder = (self._context.task_folder / step.source).is_dir()
        state.copied = {**state.copied, step.target.rstrip("/") if is_folder else path: step.source}
        _check_target(step.target.rstrip("/"), state)
        self._keep(step.source)
        state.steps.append(step)

    def _read_datasets(self, source: str, target: str, into_folder: bool, state: _State) -> None:
        """Note which of the task's files a COPY puts in DATASETS. The job itself brings its suite's."""
        root = self._context.task_folder
        for name in self._find(source):
            if (root / name).is_dir():
                files = {f"{target}/{file.relative_to(root / name)}": file for file in folders.files_below(root / name)}
            else:
                is_folder = into_folder or target == DATASETS
                files = {f"{target}/{posixpath.basename(name)}" if is_folder else target: root / name}
            state.datasets = state.datasets | {path: file.relative_to(root).as_posix() for path, file in files.items()}

    def _read_run(self, instruction: Instruction, state: _State) -> None:
        mounts, other_mounts = self._read_mounts(instruction)
        commands = split_shell(instruction.text, ("&&", ";"))
        has_semicolon = any(separator == ";" for separator, _ in commands)
        script = ""
        has_effect = is_conditional = False
        for separator, command in commands:
            # Without a semicolon, a command that fails ends the build. With one, it may only skip the next.
            is_conditional &= separator == "&&"
            is_install = self._read_install(" ".join(command.split()), state, mounts)
            if is_install and is_conditional:
                raise Unreproducible(f"runs {quote(command)} on a condition")
            kept = "" if is_install else shell_commands.relevant_part(command)
            if kept and not kept.startswith("set -"):
                self._check_command(kept, state, mounts, other_mounts)
                has_effect, is_conditional = True, has_semicolon
            script += f" {separator} {kept or 'true'}" if script else kept or "true"
        if has_effect:
            used = {target: self._keep(name) for target, name in mounts.items()}
            state.steps.append(Run(script, state.folder, used, state.environment))

    def _read_install(self, line: str, state: _State, mounts: Mapping[str, str]) -> bool:
        """Add the packages that a command installs, and return whether it is an install."""
        if apt := _APT_INSTALL.fullmatch(line):
            self.build.apt_names += [word for word in apt[1].split() if not word.startswith("-")]
        elif pip := _PIP_INSTALL.fullmatch(line):
            self._read_pip(pip[1], state, mounts)
        else:
            return False
        return True

    def _check_command(self, command: str, state: _State, mounts: Iterable[str], other_mounts: Iterable[str]) -> None:
        if any(target in command for target in other_mounts):
            raise Unreproducible(f"runs {quote(command)} with a mount from outside the task")
        shell_commands.check_file_command(command, mounts, is_shipped=state.is_shipped)
        # For a task.toml, the judge generates the same values as FrontierCS's build, but not the same text.
        has_exact_config = (self._context.task_folder / GENERATED_CONFIG).is_file()
        reads_inexact_config = "config.yaml" in command and not has_exact_config and not command.startswith("chmod ")
        if reads_inexact_config or DATASETS in f"{state.folder} {command}":
            raise Unreproducible(f"runs {quote(command)}")

    def _read_mounts(self, run: Instruction) -> tuple[dict[str, str], list[str]]:
        """Return the task's files that a RUN mounts, by target, and the targets of its other mounts."""
        own = {}
        others = []
        for option in run.values_of("mount"):
            keys = dict(pair.partition("=")[::2] for pair in option.split(","))
            is_from_context = keys.get("type", "bind") == "bind" and "from" not in keys
            names = self._context.find(keys.get("source", ".")) if is_from_context else []
            if names and keys.get("target", "").startswith("/"):
                own[keys["target"]] = names[0]
            else:
                others.append(keys.get("target", "").removeprefix("./"))
        return own, others

    def _read_pip(self, arguments: str, state: _State, mounts: Mapping[str, str]) -> None:
        def read_file(path: str) -> str:
            path = posixpath.normpath(posixpath.join(state.folder, path))
            name = mounts.get(path)
            for target, source in state.copied.items():
                if not name and is_within(path, [target]):
                    name = source + path.removeprefix(target)
            if not name or not (self._context.task_folder / name).is_file():
                raise ValueError(f"{path} is not one of the task's files")
            return read_text(self._context.task_folder / name)

        try:
            self.build.packages.add_command(shlex.split(arguments), state.environment, read_file)
        except ValueError as error:
            raise Unreproducible(f"has a `pip install` that cannot be repeated: {error}") from error

    def _find(self, source: str) -> list[str]:
        if names := self._context.find(source):
            return names
        raise Unreproducible(f"reads {source}, which is not in the task's folder")

    def _keep(self, name: str) -> str:
        """Make a file or a folder part of the task, and return its name."""
        path = self._context.task_folder / name
        for file in folders.files_below(path) if path.is_dir() else [path]:
            self.build.files[file.relative_to(self._context.task_folder).as_posix()] = file
        return name


def _execute_bit(copy: Instruction) -> bool | None:
    """Return whether a COPY makes its files executable, or None if they stay as they are."""
    modes = copy.values_of("chmod")
    try:
        return usual_layout.execute_bit(modes[-1]) if modes else None
    except ValueError as error:
        raise Unreproducible(f"has {quote(f'COPY --chmod={modes[-1]}')}") from error


def _check_target(target: str, state: _State) -> None:
    if state.is_shipped and (is_within(target, [DATASETS]) or not is_within(target, [VERIFIER_HOME, "/tmp"])):
        raise Unreproducible(f"puts files in {target}")
