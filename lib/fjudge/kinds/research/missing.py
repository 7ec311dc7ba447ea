"""Lists what a research task still needs from its operator, and which of it can be downloaded."""

import posixpath
import re
from collections.abc import Mapping
from typing import NamedTuple

from fjudge.environments.spec import IMAGE
from fjudge.kinds.base import Download
from fjudge.kinds.research import containers
from fjudge.kinds.research.config import SET_UP_SCRIPT
from fjudge.kinds.research.spec import Spec
from fjudge.records import Blob, Bucket

DOWNLOAD_SCRIPT = "download_datasets.sh"
_TAR_NAME = re.compile(r"\.(tar(\.\w+)?|tgz|tbz2|txz)$")
_REPOSITORY = "https://raw.githubusercontent.com/FrontierCS/Frontier-CS/4d508c1954766e0dda0347e1f14946978ef6b761"
# These groups' download scripts only copy large files of FrontierCS's repository, which a partial clone lacks.
_DATA_IN_REPOSITORY = {
    "llm-sql-small": f"{_REPOSITORY}/research/problems/llm_sql/small",
    "llm-sql-problem": f"{_REPOSITORY}/research/problems/llm_sql/large",
}


class Missing(NamedTuple):
    lacks: list[str]  # see `ProblemNeeds`
    downloads: list[Download]


def list_missing(spec: Spec, files: Mapping[str, Blob], attached: Mapping[str, Blob], *, has_image: bool) -> Missing:
    """Describe each thing that the task needs and does not have. `files` includes the attached data."""
    lacks = containers.unsupported(spec)
    downloads = []
    if spec.gpus > 1:
        lacks.append(f"{spec.gpus} GPUs for one job, but a job can have only one")
    if spec.image and not has_image:
        if spec.image_extras and spec.image_extras.packages:  # the image in a registry would not have them
            lacks.append(f"the image {spec.image}, with the system packages {', '.join(spec.image_extras.packages)}")
        else:
            lacks.append(f"the image {spec.image}")
            downloads.append(Download(attachment=IMAGE, method="image", source=spec.image))
    if spec.visible_inputs and not any(blob.bucket == Bucket.PUBLIC for blob in attached.values()):
        lacks.append(f"{', '.join(spec.visible_inputs)} from its image, attached with --public")
    for download in containers.downloads(spec):
        if download.attachment not in attached and file_name(spec, download.attachment) not in files:
            is_image = download.method == "image"
            lacks.append(f"the image {download.source}" if is_image else f"the data set {download.attachment}")
            downloads.append(download)
    data = _missing_data(spec, files)
    return Missing([*lacks, *data.lacks], [*downloads, *data.downloads])


def file_name(spec: Spec, attachment: str) -> str:
    """Return the name that an attached data file has among the task's files."""
    return posixpath.normpath(posixpath.join(spec.home, attachment))


def _missing_data(spec: Spec, files: Mapping[str, Blob]) -> Missing:
    # Show each path from the task's folder, which is the name under which the operator attaches it.
    paths = [
        name if name.startswith("/") else posixpath.relpath(f"/{name}", f"/{spec.home}")
        for name in spec.data
        if name not in files
    ]
    downloads = [download for path in paths for download in _downloads_of(path, spec, files)]
    return Missing([f"the data set {path}" for path in paths], downloads)


def _downloads_of(path: str, spec: Spec, files: Mapping[str, Blob]) -> list[Download]:
    """Return the ways to get a data file, the likeliest first.

    A set-up script that unpacks an archive often downloads it too, and keeps it. A download script often deletes it.
    """
    if spec.group in _DATA_IN_REPOSITORY:
        return [Download(attachment=path, method="url", source=f"{_DATA_IN_REPOSITORY[spec.group]}/{path}")]
    is_unpacked_by_set_up = spec.unpacked and _TAR_NAME.search(path)
    scripts = (SET_UP_SCRIPT, DOWNLOAD_SCRIPT) if is_unpacked_by_set_up else (DOWNLOAD_SCRIPT,)
    present = [script for script in scripts if file_name(spec, script) in files]
    return [Download(attachment=path, method="script", source=script) for script in present]
