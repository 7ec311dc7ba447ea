"""Unpacks an attached image so that containers can run from it. They share the one copy, and never write to it."""

import asyncio
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from fjudge.environments import images
from fjudge.errors import ProblemError
from fjudge.records import Blob
from fjudge.sandbox.config import host_owner
from fjudge.worker.context import JobContext

_DEFAULTS_FILE = "container.json"


class Defaults(Struct, frozen=True, rename="pascal"):
    """What an image's configuration says about starting a container."""

    env: list[str] | None = None
    entrypoint: list[str] | None = None
    cmd: list[str] | None = None
    working_dir: str | None = None


@dataclass(frozen=True)
class Image:
    digest: str  # of the attached archive
    root: Path
    defaults: Defaults


async def fetch_all(archives: Mapping[str, Blob], context: JobContext) -> dict[str, Image]:
    """Return images from the worker's cache, by name. Raise ProblemError if an archive is invalid."""
    fetched = {}
    for name, archive in archives.items():
        try:
            fetched[name] = await _fetch(archive, context)
        except ProblemError as error:
            raise ProblemError(f"{name}: {error}") from error
    return fetched


async def _fetch(archive: Blob, context: JobContext) -> Image:
    folder = await context.files.fetch_unpacked(archive, _unpack)
    if not (folder / _DEFAULTS_FILE).exists():  # the cache has it as an environment's image, which is not writable
        folder = Path(tempfile.mkdtemp(prefix="image-", dir=context.folder))
        await asyncio.to_thread(_unpack, await context.files.fetch(archive), folder)
    defaults = msgspec.json.decode((folder / _DEFAULTS_FILE).read_bytes(), type=Defaults)
    return Image(archive.digest, folder / images.ROOT, defaults)


def give_to_jails(root: Path) -> None:
    """Make jailed programs the owners of a tree. An overlay lets them change only what they own."""
    owner = host_owner()
    os.lchown(root, *owner)
    for folder, subfolders, files in root.walk():
        for name in (*subfolders, *files):
            os.lchown(folder / name, *owner)


def _unpack(archive: Path, folder: Path) -> None:
    """Unpack an image as for an environment, which can therefore share it, and add what containers need."""
    images.unpack(archive, folder)
    give_to_jails(folder / images.ROOT)
    (folder / _DEFAULTS_FILE).write_bytes(msgspec.json.encode(_read_defaults(archive)))


def _read_defaults(archive: Path) -> Defaults:
    try:
        return msgspec.convert(images.container_config(archive), Defaults)
    except msgspec.ValidationError as error:
        raise ProblemError(f"the image's configuration is invalid: {error}") from None
