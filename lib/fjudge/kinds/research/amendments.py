"""Applies the operator's settings and attachments to a research task, giving the task as it will run."""

import posixpath
import shlex
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from fjudge.environments.requirements import normalise_requirements
from fjudge.environments.spec import IMAGE, Recipe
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
    recipe: Recipe  # of the task's environment
    lacks: list[str]  # what the task needs before it can run; see `ProblemNeeds.lacks`
    downloads: list[Download]


def amended_task(problem: Manifest) -> AmendedTask:
    """Return the task as it will run. Raises ProblemError for an invalid spec, setting or attachment."""
    try:
        spec = msgspec.convert(problem.spec, Spec)
        settings = {key: _parse_setting(key, text) for key, text in problem.settings.items()}
        attached = {resolve_name(spec.home, path): blob for path, blob in problem.attached.items() if path != IMAGE}
    except (msgspec.ValidationError, ValueError) as error:
        raise ProblemError(str(error)) from error
    packages = settings.pop("packages", ())
    revision = settings.pop("revision", "")
    spec = replace(spec, **{_SPEC_FIELDS.get(key, key): value for key, value in settings.items()})
    files = problem.files | attached
    _check_spec(spec)
    _check_files(problem, spec, files)
    image = problem.attached.get(IMAGE)
    recipe = Recipe(
        python=spec.python,
        runtime=runtime.identity(spec.python),
        image=image,
        requirements=tuple(sorted({*spec.requirements, *packages})),
        overrides=spec.overrides if image else (),  # their purpose is to protect an image's own packages
        keep_wheels=spec.keep_wheels,
        warm_up=spec.warm_up,
        revision=revision,
    )
    # Packages that the operator lists count as a replacement for the image.
    missing = list_missing(spec, files, problem.attached, has_image=bool(image or packages))
    return AmendedTask(spec, files, recipe, missing.lacks, missing.downloads)


def _parse_setting(key: str, text: str) -> Any:
    if key not in _SETTING_PARSERS:
        raise ValueError(f"there is no setting {key!r}; a research task has {', '.join(_SETTING_PARSERS)}")
    try:
        return _SETTING_PARSERS[key](text)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def _check_spec(spec: Spec) -> None:
    if spec.python not in runtime.VERSIONS:
        raise ProblemError(f"python: expected one of {', '.join(runtime.VERSIONS)}")
    if spec.isolation == "isolated" and not spec.proxy:
        raise ProblemError("isolation: import this task again before you isolate its solutions")
    if spec.gpu_model and not spec.gpus:
        raise ProblemError("gpu: this task does not use a GPU")


def _check_files(problem: Manifest, spec: Spec, files: dict[str, Blob]) -> None:
    for name, blob in problem.attached.items():
        allowed_buckets = (Bucket.ENVIRONMENTS,) if name == IMAGE else (Bucket.HIDDEN, Bucket.PUBLIC)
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
