"""Pulls container images from OCI registries with crane, which handles tokens and the user's Docker credentials.

Layers are pulled one by one into a folder that outlasts a failed command. So images that share a layer download it
once, and another attempt does not start from nothing.
"""

import asyncio
import contextlib
import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from fjudge.environments import images
from fjudge.errors import ProblemError
from fjudge.programs import conda
from fjudge.text import excerpt_of_end
from fjudge_cli.fetch import FetchError
from fjudge_cli.fetch.mirrors import Mirrors
from fjudge_cli.fetch.progress import Meter

_CONCURRENCY = 3
_SILENCE_TIMEOUT_S = 300
_MAX_DOCUMENT_BYTES = 16 << 20  # of a manifest or a configuration
_MAX_KEPT_BYTES = 20 << 30  # of layers, between two images
_TAG_OR_DIGEST = re.compile(r"(:[^/@]*)?(@.*)?$")
_TAR_LAYER = re.compile(r"\.tar([.+](gzip|zstd))?$")


class _Descriptor(Struct, frozen=True, rename="camel"):
    digest: Annotated[str, Meta(pattern=r"^sha256:[0-9a-f]{64}(?!\n)$")]
    size: Annotated[int, Meta(ge=0)]
    media_type: str


class _Manifest(Struct, frozen=True, rename="camel"):
    config: _Descriptor
    layers: list[_Descriptor]
    media_type: str = "application/vnd.oci.image.manifest.v1+json"


def pull(name: str, archive: Path, layer_folder: Path, mirrors: Mirrors, meter: Meter) -> None:
    """Save an image's linux/amd64 variant as `archive`. Raise FetchError if that fails, or the image cannot be used."""
    reference, is_plain_http = mirrors.for_image(name)
    crane = [str(conda.ensure("registry-client") / "bin/crane"), *(["--insecure"] if is_plain_http else [])]
    layer_folder.mkdir(exist_ok=True)
    try:
        asyncio.run(_Pull(crane, reference, layer_folder, meter).save(archive))
        images.check(archive)
    except* (FetchError, ProblemError) as failures:
        cause = str(failures.exceptions[0])
        raise FetchError(cause if reference in cause else f"{reference}: {cause}") from None


class _Pull:
    """The pull of one image."""

    def __init__(self, crane: Sequence[str], reference: str, layer_folder: Path, meter: Meter) -> None:
        self._crane = crane
        self._reference = reference
        self._folder = layer_folder
        self._meter = meter
        self._slots = asyncio.Semaphore(_CONCURRENCY)

    async def save(self, archive: Path) -> None:
        self._meter.start("reading the manifest")
        document = bytearray()
        await self._run(("manifest", "--platform=linux/amd64"), self._reference, document.extend, _MAX_DOCUMENT_BYTES)
        manifest = _parse_manifest(bytes(document))
        blobs = {blob.digest: blob for blob in (manifest.config, *manifest.layers)}
        self._make_room(list(blobs.values()))
        self._meter.start("pulling", sum(blob.size for blob in blobs.values()))
        await self._get(manifest.config)
        try:
            images.check_platform(dict(json.loads(self._path(manifest.config).read_bytes())))
        except (ValueError, TypeError) as error:
            raise FetchError(f"the image's configuration is not valid: {error}") from error
        async with asyncio.TaskGroup() as group:
            for layer in {layer.digest: layer for layer in manifest.layers}.values():
                group.create_task(self._get(layer))
        self._meter.start("packing")
        paths = {digest: self._path(blob) for digest, blob in blobs.items()}
        images.pack(bytes(document), manifest.media_type, paths, archive)

    def _path(self, blob: _Descriptor) -> Path:
        return self._folder / blob.digest.removeprefix("sha256:")

    def _make_room(self, blobs: Sequence[_Descriptor]) -> None:
        """Delete the least recently used layers of other images, if they are too many or the disk is too full."""
        own_paths = {self._path(blob) for blob in blobs}
        others = sorted(set(self._folder.iterdir()) - own_paths, key=lambda path: path.stat().st_mtime)
        kept_bytes = sum(path.stat().st_size for path in others)
        # The archive holds a second copy of every layer.
        needed_bytes = sum(blob.size * (1 if self._path(blob).exists() else 2) for blob in blobs)
        for path in others:
            if kept_bytes > _MAX_KEPT_BYTES or shutil.disk_usage(self._folder).free < needed_bytes:
                kept_bytes -= path.stat().st_size
                path.unlink()
        if shutil.disk_usage(self._folder).free < needed_bytes:
            remedy = "set FJUDGE_WORK_DIR to a folder on a larger disk"
            raise FetchError(f"it needs {needed_bytes / 1e9:.1f} GB of free space in {self._folder}; {remedy}")

    async def _get(self, blob: _Descriptor) -> None:
        """Make sure that the folder has a blob with the right content."""
        path = self._path(blob)
        async with self._slots:
            if path.exists() and await asyncio.to_thread(_has_digest, path):
                path.touch()
                self._meter.advance(blob.size)
                return
            digest = hashlib.sha256()
            with path.open("wb") as file:  # a part that an interruption leaves here fails the test above

                def save(chunk: bytes) -> None:
                    digest.update(chunk)
                    self._meter.advance(file.write(chunk))

                repository = _TAG_OR_DIGEST.sub("", self._reference, count=1)
                await self._run(("blob",), f"{repository}@{blob.digest}", save, blob.size)
            if (digest.hexdigest(), path.stat().st_size) != (path.name, blob.size):
                raise FetchError(f"the registry's copy of {blob.digest} does not match the manifest")

    async def _run(self, verb: Sequence[str], reference: str, save: Callable[[bytes], None], max_bytes: int) -> None:
        """Run crane, and pass its output to `save`."""
        with tempfile.TemporaryFile() as log:
            pipes = asyncio.subprocess
            crane = await asyncio.create_subprocess_exec(
                *self._crane, *verb, "--", reference, stdin=pipes.DEVNULL, stdout=pipes.PIPE, stderr=log, limit=1 << 20
            )
            assert crane.stdout
            try:
                while chunk := await asyncio.wait_for(crane.stdout.read(1 << 20), _SILENCE_TIMEOUT_S):
                    max_bytes -= len(chunk)
                    if max_bytes < 0:
                        raise FetchError("the registry sent more than the expected size")
                    save(chunk)
                await crane.wait()
            except TimeoutError:
                raise FetchError(f"the registry sent nothing for {_SILENCE_TIMEOUT_S} s") from None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    crane.kill()
                await crane.communicate()
            if crane.returncode:
                log.seek(0)
                raise FetchError(_describe_failure(excerpt_of_end(log.read(), 2000)))


def _parse_manifest(document: bytes) -> _Manifest:
    try:
        manifest = msgspec.json.decode(document, type=_Manifest)
    except msgspec.DecodeError as error:
        raise FetchError(f"the registry did not send an image's manifest: {error}") from error
    for layer in manifest.layers:
        if not _TAR_LAYER.search(layer.media_type):
            raise FetchError(f"it is not a plain container image: it has a layer of the type {layer.media_type}")
    if manifest.config.size > _MAX_DOCUMENT_BYTES:
        raise FetchError(f"the image's configuration is larger than {_MAX_DOCUMENT_BYTES >> 20} MiB")
    return manifest


def _has_digest(path: Path) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == path.name


def _describe_failure(log: str) -> str:
    """Return crane's error, with a remedy if it has one of the registry protocol's codes for a refusal."""
    message = log.rpartition("Error: ")[2].strip() or "crane was interrupted"
    if re.search(r"UNAUTHORIZED|DENIED|TOOMANYREQUESTS|status code (401|403|429)", message):
        message += (
            "\nRemedy: check the image's name, and log in to its registry with `docker login`, or name a --mirror"
        )
    return message
