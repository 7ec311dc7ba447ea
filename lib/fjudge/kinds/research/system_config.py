"""Reads the parts of a config.yaml that describe the task's system: its images and their extra packages."""

from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from fjudge.environments import system_packages
from fjudge.environments.requirements import normalise_requirements
from fjudge.kinds.research import base_images
from fjudge.kinds.research.spec import ImageStandIn
from fjudge.kinds.yaml_file import Section

RUNTIME_KEYS = ("apt_packages", "judge_apt_packages", "pip_packages", "judge_pip_packages")


class System(NamedTuple):
    """The fields of `Spec` that have these names."""

    python: str
    image: str | None
    stand_in: ImageStandIn | None
    hidden_image: bool
    requirements: tuple[str, ...]
    unsupported: list[str]


def read_system(runtime: Section, pythons: SpecifierSet, *, runs_apart: bool) -> System:
    """Read the `runtime` section. `runs_apart` says whether solutions can have a jail of their own."""
    docker = runtime.section("docker")
    image, judge_image = docker.text("image", ""), docker.text("judge_image", "")
    apt, judge_apt = runtime.texts("apt_packages"), runtime.texts("judge_apt_packages")
    pip, judge_pip = _read_requirements(runtime, "pip_packages"), _read_requirements(runtime, "judge_pip_packages")
    has_two_images = judge_image not in ("", image)
    try:
        base = base_images.choose(image, pythons, apt if has_two_images else [*apt, *judge_apt])
    except ValueError as error:
        raise docker.error(None, str(error)) from None
    if not has_two_images:
        return System(base.python, base.image, base.stand_in, False, (*pip, *judge_pip), [])
    libraries = system_packages.python_requirements(judge_apt).values()
    lacks_second_image = runs_apart and base.image and not base.stand_in
    unsupported = [f"a second image, {image}, for its solutions"] if lacks_second_image else []
    return System(base.python, judge_image, base.stand_in, True, (*pip, *judge_pip, *libraries), unsupported)


def _read_requirements(runtime: Section, key: str) -> tuple[str, ...]:
    try:
        return normalise_requirements(runtime.texts(key))
    except ValueError as error:
        raise runtime.error(key, str(error)) from None
