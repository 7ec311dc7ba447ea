"""A task's `pyproject.toml`: its name and what it depends on, in the standard form or Poetry's."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from fjudge.errors import ProblemError
from fjudge.yaml_file import read_text


class Project(NamedTuple):
    name: str = ""
    pythons: SpecifierSet = SpecifierSet()
    requirements: tuple[str, ...] = ()
    build_requirements: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()


def read_project(folder: Path) -> Project:
    path, overrides = folder / "pyproject.toml", folder / "uv_overrides.txt"
    try:
        document = tomllib.loads(read_text(path))
        if not document:
            raise ValueError("the file is empty")
        project = document.get("project") or _from_poetry(document.get("tool", {}).get("poetry", {}))
        if "dependencies" in project.get("dynamic", ()):
            raise ValueError("dynamic dependencies are not read; list them under [project]")
        if "dependencies" in document:
            raise ValueError("dependencies belong under [project]")
        return Project(
            name=project.get("name", ""),
            pythons=SpecifierSet(project.get("requires-python", "")),
            requirements=checked(project.get("dependencies", [])),
            build_requirements=checked(document.get("build-system", {}).get("requires", [])),
            overrides=checked(_lines(overrides)) if overrides.is_file() else (),
        )
    except (ValueError, InvalidSpecifier, AttributeError, TypeError) as error:
        raise ProblemError(f"{path}: {error}") from error


def checked(requirements: Iterable[str]) -> tuple[str, ...]:
    """In one spelling and order, so that equal lists share an environment. Raises ValueError."""
    if isinstance(requirements, str | dict):
        raise ValueError("dependencies must be a list")
    found = set()
    for text in requirements:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            raise ValueError(f"{text!r} is not a requirement, such as numpy>=2") from None
        if requirement.url and not requirement.url.startswith(("https://", "http://")):
            raise ValueError(f"{text!r}: a requirement's address must be http or https")
        found.add(str(requirement))
    return tuple(sorted(found))


def _lines(path: Path) -> list[str]:
    return [text for line in read_text(path).splitlines() if (text := line.partition("#")[0].strip())]


def _from_poetry(poetry: dict[str, Any]) -> dict[str, Any]:
    entries = {
        name: entry if isinstance(entry, dict) else {"version": entry}
        for name, entry in poetry.get("dependencies", {}).items()
    }
    python = entries.pop("python", {"version": "*"})
    wanted = []
    for name, entry in entries.items():
        if "version" not in entry:
            raise ValueError(f"{name}: only dependencies with a version are read")
        if not entry.get("optional"):
            marker = f"; {entry['markers']}" if "markers" in entry else ""
            wanted.append(f"{name}[{','.join(entry.get('extras', ()))}]{_specifier(entry['version'])}{marker}")
    return {"name": poetry.get("name", ""), "requires-python": _specifier(python["version"]), "dependencies": wanted}


def _specifier(constraint: str) -> str:
    """Poetry's `^1.2`, `~1.2`, `1.2` and `*`, in the standard form."""
    text = constraint.strip()
    if not (match := re.fullmatch(r"([~^])\s*(\d+(?:\.\d+)*)", text)):
        return "" if text == "*" else f"=={text}" if text[:1].isdigit() else text
    parts = list(map(int, match[2].split(".")))
    first_not_zero = next((place for place, part in enumerate(parts) if part), len(parts) - 1)
    place = first_not_zero if match[1] == "^" else min(1, len(parts) - 1)
    return f">={match[2]},<{'.'.join(map(str, [*parts[:place], parts[place] + 1]))}"
