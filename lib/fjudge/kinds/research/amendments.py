"""Applies the operator's settings and attachments to a research task, giving the task as it will run."""

import posixpath
import shlex
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET
from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from fjudge.environments.requirements import normalise_requirements
from fjudge.environments.spec import IMAGE, IMAGE_PREFIX, Recipe
from fjudge.errors import ProblemError
from fjudge.kinds.base import Download
from fjudge.kinds.research import values
from fjudge.kinds.research.config import resolve_name
from fjudge.kinds.research.missing import list_missing
from fjudge.kinds.research.spec import Spec
from fjudge.programs import runtime
from fjudge.records import Blob, Bucket, Manifest

_SETTING_PARSERS: dict[str, Callable[[str], Any]] = {
    "network": values.parse_bool,
    "isolation": values.parse_isolation,
    "cores": values.parse_cores,
    "memory": values.parse_memory_bytes,
    "timeout": values.parse_timeout_s,
    "gpu": values.parse_gpu_model,
    "packages": lambda text: normalise_requirements(shlex.split(text)),
    "revision": str,
}
# The settings whose field in `Spec` has a different name.
_SPEC_FIELDS = {"memory": "memory_bytes", "timeout": "timeout_s", "gpu": "gpu_model"}


class AmendedTask(NamedTuple):
    """A task with the operator's settings and attachments applied."""

    spec: Spec
    files: dict[str, Blob]  # the task's own files and the attached ones
    recipe: Recipe  # of the evaluator's environment
    solution_recipe: Recipe  # of an isolated solution's, and a workspace's. It differs if the image is hidden
    lacks: list[str]  # what the task needs before it can run; see `ProblemNeeds.lacks`
    downloads: list[Download]


def amended_task(problem: Manifest) -> AmendedTask:
    """Return the task as it will run. Raises ProblemError for an invalid spec, setting or attachment."""
    try:
        spec = msgspec.convert(problem.spec, Spec)
        settings = {key: _parse_setting(key, text) for key, text in problem.settings.items()}
        attached = {
            resolve_name(spec.home, path): blob for path, blob in problem.attached.items() if not _is_image(path)
        }
    except (msgspec.ValidationError, ValueError) as error:
        raise ProblemError(str(error)) from error
    packages = settings.pop("packages", ())
    revision = settings.pop("revision", "")
    spec = replace(spec, **{_SPEC_FIELDS.get(key, key): value for key, value in settings.items()})
    files = problem.files | attached
    _check_spec(spec)
    _check_files(problem, spec, files)
    image = problem.attached.get(IMAGE)
    # The operator replaces a stand-in with the image itself, or with other versions of its main package.
    if not spec.hidden_image and (image or "torch" in _names(packages) & _names(_locked_requirements(spec))):
        spec = replace(spec, stand_in=UNSET)
    recipe = replace(_recipe(spec, packages), keep_wheels=spec.keep_wheels, revision=revision)
    solution_recipe = recipe
    if spec.hidden_image or image:
        extras = spec.image_extras.requirements if spec.image_extras else ()
        recipe = replace(
            recipe,
            image=image,
            requirements=tuple(sorted({*spec.requirements, *extras, *packages})),
            overrides=spec.overrides,  # their purpose is to protect an image's own packages
        )
    # Packages that the operator lists count as a replacement for the image, unless that holds the evaluator's data.
    has_image = bool(image or (not spec.hidden_image and (packages or spec.stand_in)))
    missing = list_missing(spec, files, problem.attached, has_image=has_image)
    return AmendedTask(
        spec=spec,
        files=files,
        recipe=recipe,
        solution_recipe=solution_recipe if spec.hidden_image else recipe,
        lacks=[*missing.lacks, *_list_unsupported(spec)],
        downloads=missing.downloads,
    )


def _recipe(spec: Spec, packages: tuple[str, ...]) -> Recipe:
    """Return the recipe for the task's packages on its pinned Python."""
    versions = {_name(pin): Requirement(pin).specifier for pin in _locked_requirements(spec)}
    # Leave out what the lock already satisfies, so that tasks with the same stand-in share one build. Anything else
    # that names a locked package replaces its pin.
    further = tuple(text for text in (*spec.requirements, *packages) if not _is_satisfied(Requirement(text), versions))
    replaced = _names(further)
    locked = [pin for pin in _locked_requirements(spec) if _name(pin) not in replaced]
    return Recipe(
        python=spec.python,
        runtime=runtime.identity(spec.python),
        requirements=tuple(sorted({*locked, *further})),
        warm_up=spec.warm_up,
    )


def _locked_requirements(spec: Spec) -> tuple[str, ...]:
    return spec.stand_in.requirements if spec.stand_in else ()


def _name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def _names(requirements: tuple[str, ...]) -> set[str]:
    return set(map(_name, requirements))


def _is_satisfied(requirement: Requirement, versions: Mapping[str, SpecifierSet]) -> bool:
    pins = versions.get(canonicalize_name(requirement.name), ())
    return not (requirement.extras or requirement.url) and any(pin.version in requirement.specifier for pin in pins)


def _list_unsupported(spec: Spec) -> list[str]:
    """Describe what the task needs that no download can supply."""
    lacks = list(spec.unsupported or ())
    runs_on_stand_in = not spec.hidden_image or (spec.isolation == "isolated" and spec.proxy != "data")
    if spec.stand_in and spec.stand_in.lacks_packages and runs_on_stand_in:
        lacks.append(f"an image with the system packages {', '.join(spec.stand_in.lacks_packages)}")
    if spec.isolation == "isolated" and not spec.proxy:
        lacks.append(
            f"the setting isolation=in_process, since its evaluator runs a .{spec.extension} solution in its own jail, "
            "where the solution could forge its score"
        )
    return lacks


def _parse_setting(key: str, text: str) -> Any:
    if key not in _SETTING_PARSERS:
        raise ValueError(f"there is no setting {key!r}; a research task has {', '.join(_SETTING_PARSERS)}")
    try:
        return _SETTING_PARSERS[key](text)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def _is_image(attachment: str) -> bool:
    return attachment == IMAGE or attachment.startswith(IMAGE_PREFIX)


def _check_spec(spec: Spec) -> None:
    if spec.python not in runtime.ALL:
        raise ProblemError(f"python: expected one of {', '.join(runtime.ALL)}")
    if spec.isolation == "isolated" and not spec.proxy and spec.extension in ("py", "cpp"):
        raise ProblemError("isolation: import this task again before you isolate its solutions")
    if spec.gpu_model and not spec.gpus:
        raise ProblemError("gpu: this task does not use a GPU")


def _check_files(problem: Manifest, spec: Spec, files: dict[str, Blob]) -> None:
    for name, blob in problem.attached.items():
        allowed_buckets = (Bucket.ENVIRONMENTS,) if _is_image(name) else (Bucket.HIDDEN, Bucket.PUBLIC)
        if blob.bucket not in allowed_buckets:
            raise ProblemError(f"{name}: this attachment does not belong in the bucket {blob.bucket}")
        if not blob.size:
            raise ProblemError(f"{name}: the attached file is empty")
    for name in (spec.home, *problem.files):
        if name != posixpath.normpath(name) or name.startswith(("/", "..")):
            raise ProblemError(f"{name!r} is not a plain relative path")
    folders = {name[:end] for name in files for end, character in enumerate(name) if character == "/"}
    if conflicts := folders & files.keys():
        raise ProblemError(f"{min(conflicts)} would be both a file and a folder")
