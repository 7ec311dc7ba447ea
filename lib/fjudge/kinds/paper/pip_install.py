"""Turns the arguments of a Dockerfile's `pip install` into requirements for the operator's own package index."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from fjudge.environments.requirements import normalise_requirements

# The options that do not change which versions are installed.
_IGNORED_OPTIONS = re.compile(
    r"--(no-cache-dir|break-system-packages|require-hashes|disable-pip-version-check|quiet|upgrade|no-input"
    r"|ignore-installed|no-compile|prefer-binary|root-user-action|hash)|-q+|-U"
)
_IGNORED_OPTIONS_WITH_VALUES = ("--only-binary", "--retries", "--timeout", "--default-timeout", "--progress-bar")
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url")
# Python's main index, and PyTorch's index of CPU builds. The operator's index stands in for both.
_REPLACEABLE_INDEXES = re.compile(r"https://(pypi\.[a-z]+/simple|[^/]+/whl/cpu)/?")
_CPU_INDEX = re.compile(r".*/whl/cpu/?")
_BUILT_FOR_CPU = ("torch", "torchaudio", "torchvision")  # that index gives these as CPU builds, whatever the version
_CPU_BUILD = re.compile(r"(==\s*[\w.]+)\+cpu\b")
_MAX_FILES = 16


@dataclass
class Packages:
    """The Python packages that a Dockerfile installs."""

    with_dependencies: set[str] = field(default_factory=set)
    without_dependencies: set[str] = field(default_factory=set)
    replaces_cpu_build: bool = False

    def add_command(self, arguments: list[str], variables: Mapping[str, str], read_file: Callable[[str], str]) -> None:
        """Add what `pip install ARGUMENTS` installs. Raises ValueError, with the reason, if that cannot be done."""
        settings = [
            f"--{name.removeprefix('PIP_').lower().replace('_', '-')}={value}"
            for name, value in variables.items()
            if name.startswith("PIP_")
        ]
        requirements, indexes = _read_arguments(settings + arguments, read_file)
        uses_cpu_index = any(map(_CPU_INDEX.fullmatch, indexes))
        self.replaces_cpu_build |= uses_cpu_index
        for text in requirements:
            # The same version matches the CPU build if the index has it. Any other build needs its own dependencies.
            plain = _CPU_BUILD.sub(r"\1", text)
            if re.search(r"==\s*[\w.]+\+", plain):
                raise ValueError(f"{text} is a special build")
            self.replaces_cpu_build |= plain != text
            normalised = normalise_requirements([plain])
            names = {canonicalize_name(Requirement(each).name) for each in normalised}
            is_cpu_build = plain != text or (uses_cpu_index and not names.isdisjoint(_BUILT_FOR_CPU))
            alone = "--no-deps" in arguments and not is_cpu_build
            (self.without_dependencies if alone else self.with_dependencies).update(normalised)


def _read_arguments(arguments: list[str], read_file: Callable[[str], str]) -> tuple[list[str], list[str]]:
    """Return the requirements and the package indexes."""
    requirements = []
    indexes = []
    words = list(arguments)
    files_read = 0
    while words:
        word = words.pop(0)
        option, has_value, value = word.partition("=")
        if not word.startswith("-"):
            requirements.append(_named(word))
        elif option in ("-r", "--requirement", *_INDEX_OPTIONS, *_IGNORED_OPTIONS_WITH_VALUES):
            if not has_value:
                value = words.pop(0) if words else ""
            if option in _INDEX_OPTIONS:
                if not _REPLACEABLE_INDEXES.fullmatch(value):
                    raise ValueError(f"it uses the package index {value}")
                indexes.append(value)
            if option in ("-r", "--requirement"):
                files_read += 1
                if files_read > _MAX_FILES:
                    raise ValueError(f"it reads more than {_MAX_FILES} requirements files")
                words += _words_of_file(read_file(value))
        elif word != "--no-deps" and not _IGNORED_OPTIONS.fullmatch(option):
            raise ValueError(f"it has the option {option}")
    return requirements, indexes


def _words_of_file(text: str) -> Iterator[str]:
    """Yield a requirements file as command-line arguments."""
    for line in re.sub(r"\\\r?\n", " ", re.sub(r"(?m)(^|\s)#.*", "", text)).splitlines():
        requirement, *options = re.split(r"(?:^|\s)(?=-)", line.strip(), maxsplit=1)
        if requirement:
            yield requirement.strip()
        yield from shlex.split("".join(options))


def _named(word: str) -> str:
    """Return a requirement for a word that may be the address of a wheel."""
    address = word.rpartition("@ ")[2].strip()
    file_name = PurePosixPath(unquote(urlsplit(address).path)).name
    if not file_name.endswith(".whl"):
        return word
    if not address.startswith(("https://", "http://")):
        raise ValueError(f"it installs the file {address}")
    name, version, _, _ = parse_wheel_filename(file_name)
    return f"{name}=={version}" if version.local == "cpu" else f"{name} @ {address}"
