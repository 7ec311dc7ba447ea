"""Reads archives of container images, in the OCI layout or from `docker save`, and writes them in the OCI layout."""

import contextlib
import hashlib
import io
import json
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from fjudge import trees
from fjudge.errors import ProblemError

# An unpacked image is a folder with these two entries.
ROOT = "root"  # the image's file system
VARIABLES = "variables.json"  # its environment variables
ETC_FILES = ("passwd", "group", "hosts", "resolv.conf", "nsswitch.conf")  # the judge mounts its own over these in /etc
_PLATFORM = {"os": "linux", "architecture": "amd64"}
_MAX_INDEX_DEPTH = 4


class _Image(NamedTuple):
    layers: list[str]  # their names in the archive, lowest first
    variables: dict[str, str]
    container_config: dict[str, Any]


def check(archive: Path) -> None:
    """Raise ProblemError unless the archive holds an image for this platform. The layers' contents are not checked."""
    with _open_image(archive):
        pass


def unpack(archive: Path, folder: Path) -> None:
    """Unpack an image into `folder`, as ROOT and VARIABLES. Raise ProblemError if the archive is invalid."""
    root = trees.make_folder(folder, PurePosixPath(ROOT))
    with _open_image(archive) as (tar, image):
        for layer in image.layers:
            trees.add_layer(_open_member(tar, layer), root, whiteouts=True)
    for name in ETC_FILES:
        mount_point = trees.make_folder(root, PurePosixPath("etc")) / name
        trees.remove(mount_point)
        mount_point.touch()
    (folder / VARIABLES).write_text(json.dumps(image.variables))


def container_config(archive: Path) -> dict[str, Any]:
    """Return an image's defaults for its containers, such as `Cmd`. Raise ProblemError if the archive is invalid."""
    with _open_image(archive) as (_, image):
        return image.container_config


def pack(manifest: bytes, media_type: str, blobs: Mapping[str, Path], archive: Path) -> None:
    """Write an image in the OCI layout. `blobs` are its configuration and its layers, by digest.

    The same image always gives the same bytes, so the judge stores it once.
    """
    digest = f"sha256:{hashlib.sha256(manifest).hexdigest()}"
    index = {"schemaVersion": 2, "manifests": [{"mediaType": media_type, "digest": digest, "size": len(manifest)}]}
    documents = {
        "oci-layout": json.dumps({"imageLayoutVersion": "1.0.0"}).encode(),
        "index.json": json.dumps(index).encode(),
        _blob_name({"digest": digest}): manifest,
    }
    with tarfile.open(archive, "w") as tar:
        for name, content in documents.items():
            _add_member(tar, name, len(content), io.BytesIO(content))
        for blob_digest, path in sorted(blobs.items()):
            with path.open("rb") as file:
                _add_member(tar, _blob_name({"digest": blob_digest}), path.stat().st_size, file)


def check_platform(config: dict[str, Any]) -> None:
    """Raise ProblemError unless an image's configuration is for this platform."""
    if not _is_supported(config):
        raise ProblemError(f"the image is for {config.get('os')} on {config.get('architecture')}, not linux on amd64")


def _add_member(tar: tarfile.TarFile, name: str, size: int, content: IO[bytes]) -> None:
    member = tarfile.TarInfo(name)
    member.size = size
    tar.addfile(member, content)


@contextlib.contextmanager
def _open_image(archive: Path) -> Iterator[tuple[tarfile.TarFile, _Image]]:
    with contextlib.ExitStack() as stack:
        try:
            tar = stack.enter_context(tarfile.open(archive))
            image = _read_image(tar)
        except (tarfile.TarError, EOFError, LookupError, ValueError, TypeError, AttributeError) as error:
            first_line, _, _ = str(error).partition("\n")
            cause = f"not an image archive in the OCI layout or from `docker save`: {first_line}"
            raise ProblemError(cause) from error
        yield tar, image


def _read_image(tar: tarfile.TarFile) -> _Image:
    is_from_docker = any(name.removeprefix("./") == "manifest.json" for name in tar.getnames())
    config_file, layers = _read_docker_manifest(tar) if is_from_docker else _read_oci_manifest(tar)
    config = _read_json(tar, config_file)
    check_platform(config)
    for layer in layers:
        _open_member(tar, layer)  # raises if the layer is missing
    defaults = config.get("config") or {}
    assignments = defaults.get("Env") or ()
    return _Image(layers, dict(assignment.split("=", 1) for assignment in assignments), defaults)


def _read_docker_manifest(tar: tarfile.TarFile) -> tuple[str, list[str]]:
    """Return the names of the image's configuration file and of its layers."""
    manifest = _only_image(_read_json(tar, "manifest.json"))
    return manifest["Config"], manifest["Layers"]


def _read_oci_manifest(tar: tarfile.TarFile) -> tuple[str, list[str]]:
    """Return the names of the image's configuration file and of its layers."""
    document = _read_json(tar, "index.json")
    for _ in range(_MAX_INDEX_DEPTH):  # an index may point to another index instead of a manifest
        if "manifests" not in document:
            break
        supported = [entry for entry in document["manifests"] if _is_supported(entry.get("platform", _PLATFORM))]
        document = _read_json(tar, _blob_name(_only_image(supported)))
    return _blob_name(document["config"]), [_blob_name(layer) for layer in document["layers"]]


def _is_supported(platform: dict[str, Any]) -> bool:
    return all(platform.get(key) == value for key, value in _PLATFORM.items())


def _only_image(manifests: list[Any]) -> Any:
    if len(manifests) != 1:
        raise ProblemError(f"the archive holds {len(manifests)} images for linux on amd64; it must hold one")
    return manifests[0]


def _blob_name(descriptor: dict[str, str]) -> str:
    return "blobs/" + descriptor["digest"].replace(":", "/")


def _read_json(tar: tarfile.TarFile, name: str) -> Any:
    return json.load(_open_member(tar, name))


def _open_member(tar: tarfile.TarFile, name: str) -> IO[bytes]:
    for spelling in (name, f"./{name}"):
        with contextlib.suppress(KeyError):
            if content := tar.extractfile(spelling):
                return content
    raise LookupError(f"the archive has no file {name}")
