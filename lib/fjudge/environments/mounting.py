"""Assembles what a jail needs to run Python: a read-only base system, and an environment's packages at MOUNT."""

import asyncio
import json
import resource
import shutil
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Self

from fjudge import trees
from fjudge.environments import images
from fjudge.environments.spec import Environment, Recipe
from fjudge.errors import TransientError
from fjudge.programs import runtime, toolchain
from fjudge.sandbox import EVALUATOR, JailSpec, Limits, Network, Profile, network
from fjudge.sandbox.config import INSIDE_ID
from fjudge.sandbox.spec import MIB, host_and_port
from fjudge.worker.context import JobContext

MOUNT = "/env"
JUDGE_FOLDER = "/judge"  # holds everything else that the judge adds to a jail
HOME = "/tmp/home"
TOOLCHAIN_MOUNT = f"{JUDGE_FOLDER}/toolchain"
_PARENT_MOUNT = f"{JUDGE_FOLDER}/parent"
# The jail provides these top-level paths itself, so an image's own are left out.
_RESERVED_PATHS = {"/proc", "/sys", "/dev", "/tmp", "/work", "/init", "/datasets", "/frontier", MOUNT, JUDGE_FOLDER}
# The pinned nvcc comes without CUDA's libraries, since PyTorch's wheels bring those, with their headers.
_CUDA_LIBRARY_HEADERS = ":".join(
    f"{MOUNT}/lib/python3.11/site-packages/nvidia/{name}/include"
    for name in ("cublas", "curand", "cusolver", "cusparse")
)
_ETC_CONTENTS = {  # for each of `images.ETC_FILES`
    "passwd": f"judge:x:{INSIDE_ID}:{INSIDE_ID}::{HOME}:/bin/bash\n",
    "group": f"judge:x:{INSIDE_ID}:\n",
    "hosts": "127.0.0.1 localhost jail\n",
    "resolv.conf": f"nameserver {network.NAME_SERVER}\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}


@dataclass(frozen=True)
class JailContents:
    """Mounts, links and devices for a jail, as in `JailSpec`, with the environment variables that go with them."""

    folders: Mapping[str, Path] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    devices: Mapping[str, Path] = field(default_factory=dict)

    def __or__(self, other: Self) -> "JailContents":
        """Merge two sets of contents. `other` wins a conflict, but search paths are joined, with `other`'s first."""
        variables = {**self.variables, **other.variables}
        for name in self.variables.keys() & other.variables.keys():
            if name.endswith("PATH"):
                variables[name] = f"{other.variables[name]}:{self.variables[name]}"
        return JailContents(
            folders={**self.folders, **other.folders},
            variables=variables,
            links={**self.links, **other.links},
            devices={**self.devices, **other.devices},
        )

    def mounted_by_entry(self, folder: str) -> "JailContents":
        """Return the same contents with each entry of `folder` mounted separately.

        A read-only mount has no room for new mount points. After this, more can be mounted inside the folder.
        """
        folders = dict(self.folders)
        links = dict(self.links)
        if source := folders.pop(folder, None):
            for entry in source.iterdir():
                path_in_jail = f"{folder}/{entry.name}"
                if entry.is_symlink():
                    links[path_in_jail] = str(entry.readlink())
                    folders.pop(path_in_jail, None)
                else:
                    folders[path_in_jail] = entry
        return JailContents(folders, self.variables, links, self.devices)

    def jail_spec(
        self,
        cores: Sequence[int],
        files: Sequence[Path] = (),
        egress: Network | None = None,
        profile: Profile = EVALUATOR,
    ) -> JailSpec:
        """Return the spec of a jail with these contents. Pass `variables` to each command separately."""
        return JailSpec(
            profile=profile,
            cores=tuple(cores),
            files=tuple(files),
            folders=self.folders,
            links=self.links,
            devices=self.devices,
            network=egress,
        )


async def mount(environment: Environment, context: JobContext) -> JailContents:
    """Fetch a built environment, and return its base system with its packages."""
    packages = await context.files.fetch_unpacked(environment.packages, trees.unpack_tar)
    variables = {**environment.variables, "PATH": f"{MOUNT}/bin", "PYTHONDONTWRITEBYTECODE": "1"}
    return await base_system(environment, context) | JailContents({MOUNT: packages}, variables)


async def base_system(source: Recipe | Environment, context: JobContext) -> JailContents:
    """Return what an environment runs on: its image, or else a pinned Python and any parent environment."""
    if source.python not in runtime.ALL or source.runtime != runtime.identity(source.python):
        raise TransientError(f"this worker does not have {source.runtime}; does it run the gateway's release?")
    if source.image:
        unpacked = await context.files.fetch_unpacked(source.image, images.unpack)
        return _image_contents(unpacked) | _user_and_etc_files(context.folder)
    system = await pinned_system(source.python, context.folder)
    if source.parent:
        parent = await context.files.fetch_unpacked(source.parent, trees.unpack_tar)
        system |= JailContents({_PARENT_MOUNT: parent}, {"PATH": f"{_PARENT_MOUNT}/bin"})
    return system


async def pinned_system(python: str, scratch: Path) -> JailContents:
    """Return one of the pinned Pythons with a shell, the usual tools, a C library and a compiler."""
    folders = {
        runtime.MOUNT: await asyncio.to_thread(runtime.prefix, python),
        "/lib64": toolchain.prefix() / toolchain.SYSROOT / "lib64",
        runtime.LOCALE_MOUNT: toolchain.locale(),
    }
    variables = {"PATH": "/usr/bin", "LD_LIBRARY_PATH": "/usr/lib"}
    if python not in runtime.HAVE_COMPILERS:  # add ours: Triton compiles a launcher, and some packages come as sources
        folders[TOOLCHAIN_MOUNT] = toolchain.prefix()
        programs = f"{TOOLCHAIN_MOUNT}/bin"
        variables |= {"PATH": f"/usr/bin:{programs}", "CC": f"{programs}/gcc", "CXX": f"{programs}/g++"}
    if python == runtime.WITH_NVCC:
        variables["CPATH"] = _CUDA_LIBRARY_HEADERS
    return JailContents(folders, variables, links={"/bin": "usr/bin"}) | _user_and_etc_files(scratch)


def limits(wall_s: float, memory_bytes: int, cores: int) -> Limits:
    """Return limits as generous as a container's, so that only wall time and memory stop a program.

    The files that the program writes count as memory.
    """
    _, max_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    return Limits(
        wall_ms=round(wall_s * 1000),
        cpu_ms=round(wall_s * 1000 * (cores + 1)),
        memory_bytes=memory_bytes,
        stack_bytes=8 * MIB,
        processes=4096,
        open_files=min(65536, max_open_files),
        scratch_bytes=memory_bytes,
        scratch_files=1_000_000,
    )


def egress(context: JobContext, urls: Sequence[str] = ()) -> Network:
    """Return network egress to public hosts, to `urls`, and to the hosts that the operator allows.

    The judge's own servers are refused.
    """
    configured = context.settings.egress
    endpoints = [host_and_port(url) for url in urls]
    allowed = (*(endpoint for endpoint in endpoints if endpoint), *configured.allowed)
    return Network(allowed, configured.refused)


async def copy_tree(files: Mapping[str, Path], folder: Path, executables: Container[str] = ()) -> Path:
    """Copy the files, which are keyed by relative path, into a new folder that jails can read. Return the folder."""

    def copy() -> Path:
        root = trees.make_folder(folder.parent, PurePosixPath(folder.name))
        for name, source in files.items():
            relative = PurePosixPath(name)
            destination = trees.make_folder(root, relative.parent) / relative.name
            shutil.copyfile(source, destination)
            destination.chmod(0o755 if name in executables else 0o644)
        return root

    return await asyncio.to_thread(copy)


def write_readable(path: Path, content: str) -> Path:
    """Write a file that jails can read, whatever the worker's umask is. Return its path."""
    path.write_text(content, "utf-8")
    path.chmod(0o644)
    return path


def _image_contents(unpacked: Path) -> JailContents:
    folders = {}
    links = {}
    for entry in (unpacked / images.ROOT).iterdir():
        path_in_jail = f"/{entry.name}"
        if path_in_jail in _RESERVED_PATHS:
            continue
        if entry.is_symlink():
            links[path_in_jail] = str(entry.readlink())
        else:
            folders[path_in_jail] = entry
    variables = {"PATH": "/usr/local/bin:/usr/bin:/bin"} | json.loads((unpacked / images.VARIABLES).read_text())
    return JailContents(folders, variables, links)


def _user_and_etc_files(scratch: Path) -> JailContents:
    """Return the files and variables that describe the jail's user, host name and name server."""
    files = {f"/etc/{name}": write_readable(scratch / f"etc-{name}", _ETC_CONTENTS[name]) for name in images.ETC_FILES}
    return JailContents(files, {"HOME": HOME, "USER": "judge", "LANG": "C.UTF-8"})
