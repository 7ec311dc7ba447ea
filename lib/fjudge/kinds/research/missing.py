"""Lists what a research task still needs from its operator, and which of it can be downloaded."""

import posixpath
from collections.abc import Mapping
from typing import NamedTuple

from fjudge.kinds.base import Download
from fjudge.kinds.research import containers
from fjudge.kinds.research.spec import Spec
from fjudge.records import Blob


class Missing(NamedTuple):
    lacks: list[str]  # see `ProblemNeeds`
    downloads: list[Download]


def list_missing(spec: Spec, files: Mapping[str, Blob], attached: Mapping[str, Blob], *, has_image: bool) -> Missing:
    """Describe each thing that the task needs and does not have. `files` includes the attached data."""
    lacks = containers.unsupported(spec)
    downloads = [download for download in containers.downloads(spec) if download.attachment not in attached]
    if spec.gpus > 1:
        lacks.append(f"{spec.gpus} GPUs for one job, but a job can have only one")
    if spec.image and not has_image:
        lacks.append(f"the image {spec.image}")
    for name in spec.data:
        if name not in files:
            # Show the path from the task's folder, which is the name under which the operator attaches it.
            path = name if name.startswith("/") else posixpath.relpath(f"/{name}", f"/{spec.home}")
            lacks.append(f"the data set {path}")
    return Missing(lacks, downloads)
