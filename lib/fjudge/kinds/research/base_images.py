"""Chooses what stands in for a container image that a task names, so that the operator need not attach it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from fjudge.environments import system_packages
from fjudge.environments.requirements import requirement_lines
from fjudge.kinds.research.spec import ImageStandIn
from fjudge.programs import runtime

_LOCKS = Path(__file__).with_name("locks")
_HUB_PREFIX = re.compile(r"^(?:docker\.io/)?(?:library/)?")
_DISTRIBUTION = r"(?:-slim)?(?:-(?:trixie|bookworm|bullseye))?"
_PYTHON = re.compile(rf"python:(?P<version>3\.\d+)(?:\.\d+)?{_DISTRIBUTION}")
_GCC = re.compile(rf"gcc:(?P<version>12|13)(?:\.\d+){{0,2}}{_DISTRIBUTION}")
# Other plain images, each with the Python that it has or that apt gives it.
_OWN_PYTHONS = {
    r"ubuntu:(?:22\.04|jammy)": "3.10",
    r"ubuntu(?::(?:24\.04|noble|latest))?": "3.12",
    r"ubuntu:26\.04": "3.14",
    r"debian:(?:12(?:\.\d+)?|bookworm)(?:-slim)?": "3.11",
    r"debian(?::(?:13(?:\.\d+)?|trixie|stable|latest)(?:-slim)?)?": "3.13",
    rf"python(?::(?:3|latest|slim){_DISTRIBUTION})?": "3.14",
}
# The images of FrontierCS's GPU tasks, each with its Python and the file in locks/ that lists its packages.
_LOCKED = {
    "andylizf/triton-tlx:tlx-nv-cu122": ("3.11", "triton.txt"),
    "andylizf/triton-tlx:tlx-nv-cu122-nvcc": (runtime.WITH_NVCC, "triton-flashinfer.txt"),
}


class Base(NamedTuple):
    """What a task runs on."""

    python: str  # one of `runtime.ALL`
    image: str | None  # the image, unless a pinned Python is all that it holds
    stand_in: ImageStandIn | None  # None if the image must be attached


def choose(image: str, pythons: SpecifierSet, apt_packages: Sequence[str]) -> Base:
    """Return the base for an image, which is empty if the task names none.

    `pythons` are the versions that the task's project supports. Raises ValueError if there is no image and none of them
    is pinned.
    """
    name = _HUB_PREFIX.sub("", image)
    # `.99` stands for the latest patch release of each version.
    compatible = [version for version in runtime.VERSIONS if f"{version}.99" in pythons]
    candidates = _pinned_candidates(name, compatible)
    if not candidates:
        if not image:
            raise ValueError(f"the project needs Python {pythons}; name an image that has it")
        return Base((*compatible, *runtime.VERSIONS)[0], image, None)

    libraries = system_packages.python_requirements(apt_packages)
    programs = [package for package in apt_packages if package not in libraries]
    if libraries:  # their versions have no wheels for a newer Python
        candidates = [each for each in candidates if not each.startswith(("3.13", "3.14"))] or candidates
    python = min(candidates, key=lambda candidate: len(system_packages.missing(programs, candidate)))
    if not apt_packages and (not image or _PYTHON.fullmatch(name)):
        return Base(python, None, None)
    locked = requirement_lines((_LOCKS / _LOCKED[name][1]).read_text()) if name in _LOCKED else list(libraries.values())
    absent = system_packages.missing(apt_packages if name in _LOCKED else programs, python)
    return Base(python, image or None, ImageStandIn(requirements=tuple(locked), lacks_packages=tuple(absent)))


def _pinned_candidates(name: str, compatible: list[str]) -> list[str]:
    """Return the pinned systems that could stand in for an image, the smallest first."""
    with_compilers = list(runtime.HAVE_COMPILERS) if "3.12" in compatible else []
    if name in _LOCKED:
        return [_LOCKED[name][0]]
    if python := _PYTHON.fullmatch(name):
        version = python["version"]
        larger = runtime.HAVE_COMPILERS if version == "3.12" else ()
        return [version, *larger] if version in runtime.VERSIONS else []
    if gcc := _GCC.fullmatch(name):
        return with_compilers if gcc["version"] == "13" else compatible[:1]  # every other system has GCC 12
    if not name:
        return compatible[:1] + with_compilers
    for pattern, own in _OWN_PYTHONS.items():
        if re.fullmatch(pattern, name):
            return ([own] if own in compatible else compatible[:1]) + with_compilers
    return []
