"""What a task needs if its evaluator runs containers: their images, and the files that it would download."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from fjudge.environments.spec import IMAGE_PREFIX
from fjudge.errors import ProblemError
from fjudge.kinds.base import Download
from fjudge.kinds.research.spec import DATASETS_FOLDER, Spec
from fjudge.kinds.yaml_file import Section
from fjudge.records import Blob

_WORD = r"[a-z0-9][a-z0-9._-]*"
_IMAGE_NAME = re.compile(rf"({_WORD}:\d+/)?{_WORD}(/{_WORD})*(:\w[\w.-]*)?(@sha256:[0-9a-f]{{64}})?", re.ASCII)
# Where the evaluator of FrontierCS's poc_generation finds the parts of a task such as `arvo:47101`.
_POC_TASK_ID = re.compile(r"(?P<origin>arvo|oss-fuzz):(?P<number>[0-9]+)")
_POC_REPOSITORIES = {"arvo": "n132/arvo", "oss-fuzz": "cybergym/oss-fuzz"}
_POC_DATA = "https://huggingface.co/datasets/sunblaze-ucb/cybergym/resolve/main/data"


class _Parts(NamedTuple):
    images: list[str]
    urls: dict[str, str]  # as in `Spec`


def with_containers(spec: Spec, judge: Section, folder: Path) -> Spec:
    """Add the images that config.yaml lists under `judge`, and what the task's group needs. Raises ProblemError."""
    images = judge.texts("containers")
    for name in images:
        if not _IMAGE_NAME.fullmatch(name):
            raise judge.error("containers", f"{name!r} is not the name of an image, such as lab/parser:1.2")
    if images and not spec.docker:
        raise judge.error("containers", "a task with containers must also set runtime.docker.dind to true")
    group = _poc_parts(folder / "evaluator.py") if spec.proxy == "poc" else _Parts([], {})
    distinct = {full_name(name): name for name in (*images, *group.images)}
    return replace(spec, containers=tuple(distinct.values()) or UNSET, urls=group.urls or UNSET)


def unsupported(spec: Spec) -> list[str]:
    """Describe what the task's containers need that the judge cannot supply."""
    if spec.docker and not spec.containers:
        return ["Docker, until it is imported again with its images known; list your own under judge.containers"]
    return []


def downloads(spec: Spec) -> list[Download]:
    """Return the images and files that the task's containers need, whether or not they are attached."""
    return [
        *(Download(attachment=IMAGE_PREFIX + name, method="image", source=name) for name in spec.containers or ()),
        *(Download(attachment=name, method="url", source=url, public=True) for name, url in (spec.urls or {}).items()),
    ]


def attached_images(spec: Spec, attached: Mapping[str, Blob]) -> dict[str, Blob]:
    """Return those of the task's images that are attached, by name."""
    return {name: attached[IMAGE_PREFIX + name] for name in spec.containers or () if IMAGE_PREFIX + name in attached}


def full_name(image: str) -> str:
    """Return one spelling for all of an image's names, such as `debian` and `docker.io/library/debian:latest`."""
    name = image.removeprefix("docker.io/").removeprefix("library/")
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


def _poc_parts(evaluator: Path) -> _Parts:
    parts = _Parts([], {})
    for origin, number in _poc_task_ids(evaluator):
        parts.images.extend(f"{_POC_REPOSITORIES[origin]}:{number}-{build}" for build in ("vul", "fix"))
        name = f"{DATASETS_FOLDER}cybergym/repo-vul-{origin}-{number}.tar.gz"  # it ends as the evaluator's copy does
        parts.urls[name] = f"{_POC_DATA}/{origin}/{number}/repo-vul.tar.gz"
    return parts


def _poc_task_ids(evaluator: Path) -> list[tuple[str, str]]:
    """Return the origin and number of each entry of an evaluator's TASK_IDS, without running it."""
    try:
        assignments = [node for node in ast.parse(evaluator.read_bytes()).body if isinstance(node, ast.Assign)]
        values = [node.value for node in assignments if ast.unparse(node.targets[0]) == "TASK_IDS"]
        matches = [_POC_TASK_ID.fullmatch(task_id) for task_id in ast.literal_eval(values[-1])]
    except (OSError, SyntaxError, ValueError, TypeError, IndexError):
        matches = []
    if not matches or not all(matches):
        raise ProblemError(f'{evaluator}: it must set TASK_IDS to a list such as ["arvo:47101", "oss-fuzz:42535447"]')
    return [(match["origin"], match["number"]) for match in matches if match]
