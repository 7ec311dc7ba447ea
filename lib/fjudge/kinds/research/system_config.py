"""Reads the parts of a config.yaml that describe the task's system: its images and their extra packages."""

from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from fjudge.environments import system_packages
from fjudge.environments.requirements import normalise_requirements
from fjudge.kinds.research import base_images
from fjudge.kinds.research.spec import ImageExtras, ImageStandIn
from fjudge.kinds.yaml_file import Section
from fjudge.programs.runtime import VERSIONS

RUNTIME_KEYS = ("apt_packages", "judge_apt_packages", "pip_packages", "judge_pip_packages", "visible_inputs")


class System(NamedTuple):
    """The fields of `Spec` that have these names."""

    python: str
    image: str | None
    stand_in: ImageStandIn | None
    image_extras: ImageExtras | None
    hidden_image: bool
    requirements: tuple[str, ...]
    visible_inputs: tuple[str, ...]
    unsupported: tuple[str, ...]


def read_system(runtime: Section, pythons: SpecifierSet, *, runs_apart: bool) -> System:
    """Read the `runtime` section. `runs_apart` says whether solutions can have a jail of their own."""
    docker = runtime.section("docker")
    image, judge_image = docker.text("image", ""), docker.text("judge_image", "")
    apt, judge_apt = runtime.texts("apt_packages"), runtime.texts("judge_apt_packages")
    pip, judge_pip = _read_requirements(runtime, "pip_packages"), _read_requirements(runtime, "judge_pip_packages")
    has_two_images = judge_image not in ("", image)
    if not has_two_images:
        apt = judge_apt = [*apt, *judge_apt]
        pip, judge_pip = (*pip, *judge_pip), ()
    try:
        base = base_images.choose(image, pythons, apt)
    except ValueError as error:
        raise docker.error(None, str(error)) from None
    lacks_second_image = has_two_images and runs_apart and base.image and not base.stand_in
    inputs = runtime.sections("visible_inputs") if "visible_inputs" in runtime else []
    return System(
        python=base.python,
        image=judge_image if has_two_images else base.image,
        stand_in=base.stand_in,
        image_extras=_image_extras(judge_apt, judge_pip),
        hidden_image=has_two_images,
        requirements=pip,
        visible_inputs=tuple(each.text("source") for each in inputs),
        unsupported=(f"a second image, {image}, for its solutions",) if lacks_second_image else (),
    )


def _image_extras(apt_packages: list[str], requirements: tuple[str, ...]) -> ImageExtras | None:
    libraries = system_packages.python_requirements(apt_packages)
    programs = system_packages.missing((name for name in apt_packages if name not in libraries), VERSIONS[0])
    # With no versions, so that an image which has such a library keeps its own.
    requirements = (*requirements, *(Requirement(pin).name for pin in libraries.values()))
    return ImageExtras(requirements=requirements, packages=tuple(programs)) if requirements or programs else None


def _read_requirements(runtime: Section, key: str) -> tuple[str, ...]:
    try:
        return normalise_requirements(runtime.texts(key))
    except ValueError as error:
        raise runtime.error(key, str(error)) from None
