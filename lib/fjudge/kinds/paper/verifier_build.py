"""Works out how to reproduce a verifier's Dockerfile without Docker, or why that cannot be done.

Each instruction is one of four things:

- a part of the usual layout, which the judge provides itself;
- an install of apt or pip packages, or an ENV, which the task's environment gets;
- a step that arranges or checks the task's own files, which is run in a jail before each judgement;
- anything else, such as a download or a compiler's install. The task then needs its image.

Nothing is left out in silence, because a judge that differs from the task's own gives wrong scores.
"""

import fnmatch
import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fjudge.kinds import folders
from fjudge.kinds.paper import dockerfile
from fjudge.kinds.paper.dockerfile import Instruction, Stage
from fjudge.kinds.paper.pip_install import Packages
from fjudge.kinds.paper.spec import DATASETS, TASK_HOME, VERIFIER_HOME, BuildStage, Copy, Run
from fjudge.text import read_text

_BASE_IMAGE = re.compile(r"(\S+/)?(frontier-)?verifier-base([:@]\S+)?|ubuntu:24\.04(@\S+)?")
# FrontierCS's build passes these arguments, and its Dockerfiles give them no default.
_BUILD_ARGUMENTS = {"VERIFIER_BASE": "frontier-verifier-base"}
_SHARED_MODULES_IMAGE = "task-tools"
_BASE_VARIABLES = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/frontier"}
# The destinations of the COPYs that the judge makes itself.
_PROVIDED = (f"{TASK_HOME}/config.yaml", f"{VERIFIER_HOME}/verifier.json", f"{VERIFIER_HOME}/effective-task.toml")
_STARTER = f"{TASK_HOME}/pristine"
_WITHOUT_EFFECT = re.compile(
    r"apt-get (update|clean)( -\S+)*|set -\w+|rm( -\S+)*( /(var/lib/apt|var/cache|root/\.cache)\S*)+"
    r"|ln (-s|--symbolic) \S+ /frontier/output|sh /verifier-permissions\.sh"
    rf"|(chmod .*|echo .*){DATASETS}.*"  # the store has already checked a data set's digest
)
_APT_INSTALL = re.compile(r"(?:DEBIAN_FRONTEND=\w+ )?(?:apt-get (?:-\S+ )*install|sh \S+/apt_install\.sh) (.*)")
_PIP_INSTALL = re.compile(r"(?:PIP_BREAK_SYSTEM_PACKAGES=1 )?(?:pip3?|python3? -m pip) install (.*)")
_FILE_PROGRAMS = {
    *("[", "cat", "cd", "chmod", "cmp", "cp", "echo", "find", "grep", "ln", "mkdir", "mv", "printf"),
    *("python3", "rm", "sed", "sha256sum", "tar", "test", "touch", "true"),
}
_PATH = re.compile(r"(?:^|[=>])(/[\w.-]+(?:/[\w.*+-]*)*)$")
_SYSTEM_FOLDERS = ("/bin", "/etc", "/home", "/lib", "/lib64", "/root", "/sbin", "/usr", "/var")
_QUOTE_CHARS = 100


@dataclass(frozen=True)
class Context:
    """Where a Dockerfile's COPYs read from."""

    task_folder: Path
    root: str = ""  # the build context, relative to the task's folder. The task's judge/ is always in it

    def find(self, source: str) -> list[str]:
        """Return the files and folders that a COPY's source names, relative to the task's folder."""
        source = posixpath.normpath(source.lstrip("/"))
        if source.split("/")[0] in (".", ".."):
            return []
        name = source if source.split("/")[0] == "judge" else posixpath.join(self.root, source)
        return sorted(path.relative_to(self.task_folder).as_posix() for path in self.task_folder.glob(name))


@dataclass
class Build:
    """What it takes to reproduce some stages of a Dockerfile."""

    apt_names: list[str] = field(default_factory=list)
    packages: Packages = field(default_factory=Packages)
    stages: dict[str, BuildStage] = field(default_factory=dict)  # in the order in which to run them
    files: dict[str, Path] = field(default_factory=dict)  # those that the steps read, by name
    other_bases: list[str] = field(default_factory=list)  # base images that no pinned system stands in for
    obstacles: list[str] = field(default_factory=list)  # each completes the sentence "the Dockerfile ..."
    builds_into_task: bool = False  # an obstacle may change the task's own files


def read_build(text: str, context: Context, targets: Iterable[str | None]) -> tuple[Build, list[BuildStage]]:
    """Read the stages that the targets need; None is the last stage. Also return each target's own stage.

    Raises ValueError if the Dockerfile is invalid.
    """
    stages = dockerfile.read_stages(text, _BUILD_ARGUMENTS)
    names = [target or list(stages)[-1] for target in targets]
    for name in names:
        if name not in stages:
            raise ValueError(f"it has no stage named {name}")
    reader = _Reader(stages, context, names)
    return reader.build, [reader.read(name) for name in names]


class _Unreproducible(Exception):
    """The message completes the sentence "the Dockerfile ..."."""


@dataclass
class _State:
    """What a stage has come to at one of its instructions."""

    is_shipped: bool  # whether the stage is part of the verifier's image, and not only a source of COPYs
    variables: dict[str, str] = field(default_factory=dict)
    arguments: dict[str, str] = field(default_factory=dict)
    folder: str = "/"
    copied: dict[str, str] = field(default_factory=dict)  # the names of copied files, by their paths in the image
    steps: list[Copy | Run] = field(default_factory=list)


class _Reader:
    def __init__(self, stages: Mapping[str, Stage], context: Context, targets: Iterable[str]) -> None:
        self.build = Build()
        self._stages = stages
        self._context = context
        self._states: dict[str, _State] = {}
        self._shipped: set[str] = set()
        for target in targets:
            name: str | None = target
            while name:
                self._shipped.add(name)
                name = self._earlier_stage(stages[name].base, name)

    def read(self, name: str) -> BuildStage:
        """Add a stage to the build, after the stages that it needs."""
        if name in self.build.stages:
            return self.build.stages[name]
        stage = self._stages[name]
        state = _State(name in self._shipped)
        if parent := self._earlier_stage(stage.base, name):
            self.read(parent)
            before = self._states[parent]
            state = _State(state.is_shipped, dict(before.variables), {}, before.folder, dict(before.copied))
        elif not _BASE_IMAGE.fullmatch(stage.base):
            image = stage.base.partition("@")[0]
            if state.is_shipped:
                self.build.other_bases.append(image)
            elif image != "scratch":
                self._add_obstacle(f"copies from the image {image}", "")
        for instruction in stage.instructions:
            try:
                self._read_instruction(instruction, state, name)
            except _Unreproducible as obstacle:
                self._add_obstacle(str(obstacle), instruction.text)
        self._states[name] = state
        self.build.stages[name] = BuildStage(name, parent, tuple(state.steps), state.variables)
        return self.build.stages[name]

    def _earlier_stage(self, reference: str, current: str) -> str | None:
        names = list(self._stages)
        return reference.lower() if reference.lower() in names[: names.index(current)] else None

    def _add_obstacle(self, obstacle: str, instruction_text: str) -> None:
        self.build.builds_into_task |= TASK_HOME in instruction_text
        if obstacle not in self.build.obstacles:
            self.build.obstacles.append(obstacle)

    def _read_instruction(self, instruction: Instruction, state: _State, stage_name: str) -> None:
        known = _BASE_VARIABLES | state.arguments | state.variables
        match instruction.keyword:
            case "ARG":
                state.arguments |= dockerfile.assignments(instruction, known)
            case "ENV":
                values = dockerfile.assignments(instruction, known)
                state.variables |= {name: re.sub(r":?\$(\w+|\{.*?\})", "", value) for name, value in values.items()}
            case "WORKDIR":
                state.folder = posixpath.normpath(posixpath.join(state.folder, instruction.text))
            case "COPY":
                self._read_copy(instruction, state, stage_name)
            case "RUN":
                self._read_run(instruction, state)
            case "USER" | "LABEL" | "CMD" | "ENTRYPOINT" | "EXPOSE":
                pass
            case _:
                raise _Unreproducible(f"has {_quote(f'{instruction.keyword} {instruction.text}')}")

    def _read_copy(self, instruction: Instruction, state: _State, stage_name: str) -> None:
        words = shlex.split(instruction.text)
        if len(words) < 2 or re.search(r"[$\[<]", instruction.text):
            raise _Unreproducible(f"has {_quote(f'COPY {instruction.text}')}")
        *sources, destination = words
        target = posixpath.normpath(posixpath.join(state.folder, destination))
        origins = instruction.values_of("from")
        is_provided = target in _PROVIDED or _is_within(target, [DATASETS]) or origins == [_SHARED_MODULES_IMAGE]
        if is_provided or (sources, target, origins) == (["repo"], _STARTER, []):
            return
        origin = self._earlier_stage(origins[0], stage_name) if origins else None
        if origins and not origin:
            raise _Unreproducible(f"copies from the image {origins[0].partition('@')[0]}")
        if origin:
            self.read(origin)
        else:
            sources = [name for source in sources for name in self._find(source)]
        into_folder = destination.endswith("/") or len(sources) > 1
        executable = any(re.fullmatch(r"0?[1357]\d\d|.*[+=]\w*x.*", mode) for mode in instruction.values_of("chmod"))
        for source in sources:
            if not origin:
                state.copied[posixpath.join(target, posixpath.basename(source)) if into_folder else target] = source
            is_pip_input = not origin and _is_within(target, ["/tmp"]) and source.endswith(".txt")
            if is_pip_input:
                continue
            if state.is_shipped and not _is_within(target, [VERIFIER_HOME, "/tmp"]):
                raise _Unreproducible(f"puts files in {target}")
            if not origin:
                self._keep(source)
            state.steps.append(Copy(source, target + "/" * into_folder, origin, executable))

    def _read_run(self, instruction: Instruction, state: _State) -> None:
        mounts, other_mounts = self._read_mounts(instruction)
        commands = []
        for command in dockerfile.split_shell(instruction.text, ("&&", ";")):
            line = " ".join(command.split())
            if apt := _APT_INSTALL.fullmatch(line):
                self.build.apt_names += [word for word in apt[1].split() if not word.startswith("-")]
            elif pip := _PIP_INSTALL.fullmatch(line):
                self._read_pip(pip[1], state, mounts)
            elif not _WITHOUT_EFFECT.fullmatch(line) and not self._removes_pip_input(line, state):
                if any(target in command for target in other_mounts):
                    raise _Unreproducible(f"runs {_quote(command)} with a mount from outside the task")
                _check_file_command(command, state, mounts)
                commands.append(command)
        if commands:
            used = {target: self._keep(name) for target, name in mounts.items()}
            script = " && ".join(commands)
            state.steps.append(Run(script, state.folder, used, state.arguments | state.variables))

    def _read_mounts(self, run: Instruction) -> tuple[dict[str, str], list[str]]:
        """Return the task's files that a RUN mounts, by target, and the targets of its other mounts."""
        own = {}
        others = []
        for option in run.values_of("mount"):
            keys = dict(pair.partition("=")[::2] for pair in option.split(","))
            is_from_context = keys.get("type", "bind") == "bind" and "from" not in keys
            if is_from_context and (names := self._context.find(keys.get("source", "."))):
                own[keys.get("target", "")] = names[0]
            else:
                others.append(keys.get("target", ""))
        return own, others

    def _read_pip(self, arguments: str, state: _State, mounts: Mapping[str, str]) -> None:
        def read_file(path: str) -> str:
            path = posixpath.normpath(posixpath.join(state.folder, path))
            name = mounts.get(path)
            for target, source in state.copied.items():
                if not name and _is_within(path, [target]):
                    name = source + path.removeprefix(target)
            if not name or not (self._context.task_folder / name).is_file():
                raise ValueError(f"{path} is not one of the task's files")
            return read_text(self._context.task_folder / name)

        try:
            self.build.packages.add_command(shlex.split(arguments), read_file)
        except ValueError as error:
            raise _Unreproducible(f"has a `pip install` that cannot be repeated: {error}") from error

    @staticmethod
    def _removes_pip_input(line: str, state: _State) -> bool:
        match = re.fullmatch(r"rm(?: -\S+)* (/tmp/\S+\.txt)", line)
        return bool(match and fnmatch.filter(state.copied, match[1]))

    def _find(self, source: str) -> list[str]:
        if names := self._context.find(source):
            return names
        raise _Unreproducible(f"reads {source}, which is not in the task's folder")

    def _keep(self, name: str) -> str:
        """Make a file or a folder part of the task, and return its name."""
        path = self._context.task_folder / name
        for file in folders.files_below(path) if path.is_dir() else [path]:
            self.build.files[file.relative_to(self._context.task_folder).as_posix()] = file
        return name


def _check_file_command(command: str, state: _State, mounts: Iterable[str]) -> None:
    """Raise _Unreproducible unless a command seems to touch only the task's own files.

    This decides only whether a task is ready. The jail that runs the command has a read-only system and no network.
    """
    refusal = _Unreproducible(f"runs {_quote(command)}")
    if "://" in command or re.search(r"\$\(|`", re.sub(r"'[^']*'", "", command)):
        raise refusal
    for part in dockerfile.split_shell(command, ("|", "||")):
        program, *arguments = shlex.split(part.removeprefix("! ")) or [""]
        if program not in _FILE_PROGRAMS and not _is_within(program, [VERIFIER_HOME]):
            raise refusal
        if program == "python3" and "-m" in arguments:
            raise refusal
        for path in (match[1] for word in arguments if (match := _PATH.search(word))):
            stays = _is_within(path, [VERIFIER_HOME, "/tmp", "/dev", *mounts]) or _holds_any(path, mounts)
            if _is_within(path, _SYSTEM_FOLDERS) or (state.is_shipped and not stays):
                raise refusal


def _is_within(path: str, roots: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{root}/") for root in roots)


def _holds_any(folder: str, paths: Iterable[str]) -> bool:
    return any(_is_within(path, [folder]) for path in paths)


def _quote(text: str) -> str:
    line = " ".join(text.split())
    return f"`{line[:_QUOTE_CHARS]}{'...' * (len(line) > _QUOTE_CHARS)}`"
