"""Reads a research task's config.yaml, which may be JSON. It has FrontierCS's keys, and ours under `judge`."""

import contextlib
import json
import math
import posixpath
import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET

from fjudge.kinds.research import system_config, values
from fjudge.kinds.research.containers import with_containers
from fjudge.kinds.research.groups import DEFAULT_GPU, GROUPS, Group, group_name
from fjudge.kinds.research.project import Project, read_project
from fjudge.kinds.research.spec import DATASETS_FOLDER, STARTER_FOLDER, Kernel, Proxy, Spec
from fjudge.kinds.yaml_file import Section
from fjudge.records import Feedback

SET_UP_SCRIPT = "set_up_env.sh"
# These two defaults are FrontierCS's.
_DEFAULT_TIMEOUT_S = 1800
_DEFAULT_MEMORY_BYTES = 16 << 30
# These two are those of `torch.allclose`.
_DEFAULT_RTOL = 1e-5
_DEFAULT_ATOL = 1e-8
_INSTALL_COMMAND = re.compile(rb"\b(uv|pip3?) ")
_EXTENSIONS = {"python": "py", "cpp": "cpp", "rust": "rs", "json": "json", "patch": "patch"}  # by language
# By extension. An evaluator builds and runs any other kind of solution in its own way, beside its own files.
_PROXIES: dict[str, Proxy] = {"py": "objects", "cpp": "program", "json": "data"}
_CLOUD_KEYS = ("instance_type", "disk_size", "disk_tier", "cloud", "region", "image_id")  # ignored
# Keys that authors tend to put at the top level, each with the section in which it belongs.
_OFTEN_MISPLACED = {
    "isolation": "judge",
    "timeout_seconds": "runtime",
    "gpu": "runtime.docker",
    "accelerators": "runtime.resources",
    "uv_project": "dependencies",
}


class Config(NamedTuple):
    """What a config.yaml says."""

    spec: Spec
    public_patterns: tuple[str, ...]  # match the names of the files that a solution may see
    feedback: Feedback
    warnings: list[str]


class _Sections(NamedTuple):
    """The mappings of a config.yaml. One that the file leaves out is empty."""

    top: Section
    runtime: Section
    judge: Section
    dependencies: Section
    docker: Section  # under `runtime`
    resources: Section  # under `runtime`
    environment: Section
    submission: Section


def read_config(folder: Path, home: str) -> Config:
    """Read the config.yaml in a task's folder. `home` is that folder's path from the folder of all tasks."""
    sections = _load_sections(folder / "config.yaml")
    warnings = _check_keys(sections)
    project_folder = sections.dependencies.value("uv_project", partial(resolve_name, home), None)
    project = read_project(folder / posixpath.relpath(project_folder, home)) if project_folder else Project()
    extension = _read_extension(sections)
    known_group = group_name(project.name, folder)
    group = GROUPS[known_group] if known_group else Group(proxy=_PROXIES.get(extension))
    system = system_config.read_system(sections.runtime, project.pythons, runs_apart=group.proxy not in (None, "data"))
    gpu_model, gpus = _read_gpus(sections)
    cores, memory_bytes = _read_size(sections, group)
    archives, unpacked_patterns = _read_datasets(sections.top, folder, home)
    warm_up = _read_warm_up(sections.judge)
    kernels = _read_kernels(sections.judge, extension, warnings)
    set_up_script = (folder / SET_UP_SCRIPT).read_bytes() if (folder / SET_UP_SCRIPT).is_file() else b""
    installs_packages = _INSTALL_COMMAND.search(set_up_script)
    group_data = [resolve_name(home, path) for path in group.data]
    spec = Spec(
        home=home,
        group=known_group,
        extension=extension,
        python=system.python,
        image=system.image,
        stand_in=system.stand_in or UNSET,
        image_extras=system.image_extras or UNSET,
        visible_inputs=system.visible_inputs or UNSET,
        hidden_image=system.hidden_image or UNSET,
        project=project_folder,
        requirements=(*project.requirements, *group.requirements, *system.requirements),
        overrides=project.overrides,
        keep_wheels=(*project.requirements, *project.build_requirements) if installs_packages else (),
        warm_up=(*group.warm_up, *warm_up),
        data=(*archives, *group_data, *_read_paths(sections.judge, "data", home)),
        unpacked=tuple(unpacked_patterns) if set_up_script else (),
        gpus=gpus,
        gpu_model=None if known_group and gpu_model == DEFAULT_GPU else gpu_model,
        docker=sections.docker.value("dind", values.parse_bool, False),
        unsupported=(*system.unsupported, *_unsupported_submission(sections.submission)) or UNSET,
        evaluator_settings=_read_evaluator_settings(sections.top) or UNSET,
        timeout_s=sections.runtime.value("timeout_seconds", values.parse_timeout_s, _DEFAULT_TIMEOUT_S),
        memory_bytes=memory_bytes,
        cores=cores,
        isolation=sections.judge.value("isolation", values.parse_isolation, "isolated"),
        proxy="kernel" if kernels else group.proxy,
        kernels=kernels or group.kernels,
    )
    starter = (STARTER_FOLDER,) if (folder / STARTER_FOLDER).is_dir() else ()
    group_public = [resolve_name(home, pattern) for pattern in (*group.public, *starter)]
    public_patterns = (*group_public, *_read_paths(sections.judge, "public", home))
    feedback = sections.judge.value("feedback", lambda text: Feedback(text.lower()), Feedback.CASES)
    return Config(with_containers(spec, sections.judge, folder), public_patterns, feedback, warnings)


def resolve_name(home: str, path: str) -> str:
    """Return a file's name in the manifest, given its path from the task's folder `home`.

    Raises ValueError if the path leads outside the folder of all tasks and the folder of data sets.
    """
    name = posixpath.normpath(posixpath.join(home, path.replace("\\", "/")))
    leads_outside = name.startswith(("/", "..")) and not name.startswith(DATASETS_FOLDER)
    if not path or not name.isprintable() or leads_outside:
        raise ValueError(f"{path!r} is not a path within the task, a common folder above it, or {DATASETS_FOLDER}")
    return name


def _load_sections(path: Path) -> _Sections:
    top = Section.load(path)
    runtime_section = top.section("runtime")
    return _Sections(
        top=top,
        runtime=runtime_section,
        judge=top.section("judge"),
        dependencies=top.section("dependencies"),
        docker=runtime_section.section("docker"),
        resources=runtime_section.section("resources"),
        environment=top.section_if_mapping("environment"),
        submission=top.section_if_mapping("submission"),
    )


def _check_keys(sections: _Sections) -> list[str]:
    """Return a warning for each unknown key. Refuse a key that looks misspelt or misplaced."""
    top_keys = ("runtime", "judge", "dependencies", "datasets", "environment", "submission", "evaluation")
    runtime_keys = ("timeout_seconds", "requires_gpu", "docker", "resources", "language", *system_config.RUNTIME_KEYS)
    warnings = [
        *sections.top.check_keys(top_keys, ignored=("tag", "variant_id")),
        *sections.dependencies.check_keys(("uv_project",)),
        *sections.runtime.check_keys(runtime_keys, ignored=("environment",)),
        *sections.docker.check_keys(("image", "judge_image", "gpu", "dind")),
        *sections.environment.check_keys(("cpus", "memory_mb"), ignored=("storage_mb", "build_timeout_seconds")),
        *sections.submission.check_keys(("kind", "path"), ignored=("exclude", "allow_empty")),
        *sections.resources.check_keys(("accelerators", "cpus", "memory"), ignored=_CLOUD_KEYS),
        *sections.judge.check_keys(("isolation", "public", "data", "warm_up", "feedback", "kernels", "containers")),
    ]
    for key in ("environment", "submission", "evaluation"):
        if key in sections.top and not sections.top.is_mapping(key):
            warnings.append(str(sections.top.error(key, "ignored, since it holds no lines of the form `key: value`")))
    for key, parent in _OFTEN_MISPLACED.items():
        if key in sections.top:
            raise sections.top.error(key, f"this key does not belong at the top level; move it under {parent}")
    return warnings


def _read_path(section: Section, key: str, home: str) -> str:
    """Return the manifest name of the path under a required key."""
    if key not in section:
        raise section.error(key, "has no value")
    return section.value(key, partial(resolve_name, home), "")


def _read_paths(section: Section, key: str, home: str) -> list[str]:
    """Return the manifest names of the paths that a key lists."""
    try:
        return [resolve_name(home, path) for path in section.texts(key)]
    except ValueError as error:
        raise section.error(key, str(error)) from None


def _read_size(sections: _Sections, group: Group) -> tuple[int, int]:
    """Return the task's cores and its memory in bytes. Each has a key in two sections."""
    for key, other_key in (("cpus", "cpus"), ("memory_mb", "memory")):
        if key in sections.environment and other_key in sections.resources:
            raise sections.environment.error(key, f"runtime.resources.{other_key} gives this too; keep one of them")
    cores = sections.resources.value("cpus", values.parse_cores, group.cores)
    memory_bytes = sections.resources.value("memory", values.parse_memory_bytes, _DEFAULT_MEMORY_BYTES)
    return (
        sections.environment.value("cpus", values.parse_cores, cores),
        sections.environment.value("memory_mb", partial(values.parse_memory_bytes, default_unit="MiB"), memory_bytes),
    )


def _read_gpus(sections: _Sections) -> tuple[str | None, int]:
    """Return the GPU model, or None for any model, and the number of GPUs."""
    docker_wants_gpu = sections.docker.value("gpu", values.parse_bool, False)
    requires_gpu = sections.runtime.value("requires_gpu", values.parse_bool, False)
    accelerators = sections.resources.texts("accelerators")
    if not accelerators:
        return None, 1 if docker_wants_gpu or requires_gpu else 0
    if len(accelerators) > 1:
        raise sections.resources.error("accelerators", "name one model; scores from different GPUs are not comparable")
    try:
        return values.parse_accelerator(accelerators[0])
    except ValueError as error:
        raise sections.resources.error("accelerators", str(error)) from None


def _read_datasets(top: Section, folder: Path, home: str) -> tuple[list[str], list[str]]:
    """Return the archives that must exist, and the patterns that must match once the set-up script has unpacked them.

    An archive is not required if the task's folder already holds its unpacked files.
    """
    archives: list[str] = []
    patterns: list[str] = []
    datasets = top.sections("datasets") if "datasets" in top else []
    for dataset in datasets:
        if dataset.text("type", "local_tar") != "local_tar":
            raise dataset.error("type", "only local_tar is supported")
        already_unpacked = False
        if "expected_glob" in dataset:
            pattern = posixpath.join(_read_path(dataset, "target", home), dataset.text("expected_glob"))
            patterns.append(pattern)
            already_unpacked = any(folder.glob(posixpath.relpath(pattern, home)))
        if not already_unpacked:
            archives.append(_read_path(dataset, "path", home))
    return archives, patterns


def _read_extension(sections: _Sections) -> str:
    """Return the file extension of the task's solutions. A submitted file's path outranks its `language`."""
    language = sections.runtime.text("language", "python").lower()
    if language not in _EXTENSIONS:
        raise sections.runtime.error("language", f"expected one of {', '.join(_EXTENSIONS)}")
    from_path = posixpath.splitext(sections.submission.text("path", ""))[1].removeprefix(".")
    return from_path if from_path in _EXTENSIONS.values() else _EXTENSIONS[language]


def _unsupported_submission(submission: Section) -> list[str]:
    kind = submission.text("kind", "file").lower()
    if kind not in ("file", "directory"):
        raise submission.error("kind", "expected file or directory")
    return ["submissions that are a folder, while the judge takes one file"] if kind == "directory" else []


def _read_evaluator_settings(top: Section) -> str:
    settings = top.section_if_mapping("evaluation").as_data()
    return json.dumps({"evaluation": settings}) if settings else ""


def _read_warm_up(judge: Section) -> list[str]:
    modules = judge.texts("warm_up")
    if not all(re.fullmatch(r"[A-Za-z_]\w*", module) for module in modules):
        raise judge.error("warm_up", "expected the names of top-level modules")
    return modules


def _read_kernels(judge: Section, extension: str, warnings: list[str]) -> tuple[Kernel, ...]:
    """Return the functions that the referee is to time. Add to `warnings` for each unknown key."""
    kernels: dict[str, Kernel] = {}
    for section in judge.sections("kernels") if "kernels" in judge else []:
        warnings.extend(section.check_keys(Kernel.__struct_fields__))
        function, reference = section.text("function"), section.text("reference")
        if not function.isidentifier() or function in kernels:
            raise section.error("function", "expected the name of a function, which no other kernel has")
        if "." not in reference or not all(part.isidentifier() for part in reference.split(".")):
            raise section.error("reference", "expected a module and its function, such as baseline.softmax")
        kernels[function] = Kernel(
            function=function,
            reference=reference,
            rtol=section.value("rtol", _parse_tolerance, _DEFAULT_RTOL),
            atol=section.value("atol", _parse_tolerance, _DEFAULT_ATOL),
            in_float32=section.value("in_float32", values.parse_bool, False),
            ignored_keywords=tuple(section.texts("ignored_keywords")),
            correlated=_read_positions(section, "correlated"),
        )
    if kernels and extension != "py":
        raise judge.error("kernels", "only a solution in Python can have kernels")
    return tuple(kernels.values())


def _read_positions(section: Section, key: str) -> tuple[int, ...]:
    texts = section.texts(key)
    if not all(re.fullmatch(r"[0-9]{1,3}", text) for text in texts):
        raise section.error(key, "expected the positions of arguments, such as [1, 3]")
    return tuple(map(int, texts))


def _parse_tolerance(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise ValueError(f"{text!r} is not a tolerance, such as 0.001")
