"""Builds the nsjail configuration of one jail: its namespaces, user ids, mounts and seccomp filter."""

import functools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from nsjail import Exe, IdMap, LogLevel, MountPt, NsJailConfig
from nsjail.serializers import to_textproto

from fjudge.sandbox.profiles import Profile
from fjudge.sandbox.spec import JailSpec

INSIDE_ID = 1000  # the user and group id that programs see
OUTSIDE_ID = 61000  # their id on the host when the worker is root. No account should have it
_DEVICES = {device: Path(device) for device in ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")}
_MAX_PERSISTENT_FILES = 100_000
# For init/container.c. The last two are for its overlay, which works with the rights of the process that mounted it.
_CONTAINER_CAPABILITIES = ("CAP_SYS_CHROOT", "CAP_SETPCAP", "CAP_DAC_OVERRIDE", "CAP_FOWNER")
_DESCRIPTOR_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
}


class _Owner(NamedTuple):
    uid: int
    gid: int


def nsjail_config(spec: JailSpec, init: Path, control_fd: int) -> str:
    """Return the configuration, in nsjail's text format, of a jail that runs `init` with this control socket.

    Formatting is slow, and jails differ in little. So the text is joined from parts, which are cached.
    """
    # Init gives each command's files their names. Until then they wait at /tmp/NUMBER.
    numbered_files = {f"/tmp/{number}": path for number, path in enumerate(spec.files)}
    read_only = {"/init": init, **spec.folders, **spec.layer_mounts, **numbered_files}
    folders = {os.path.dirname(path) for path in (*read_only.values(), *spec.disk_folders.values())}
    owners = frozenset(owner for folder in folders for owner in _private_folder_owners(folder))
    settings = _settings(spec.profile, spec.cores, owners, control_fd)
    return "\n".join([settings, *_mounts(spec, read_only)])


@functools.lru_cache(maxsize=1024)
def _settings(profile: Profile, cores: tuple[int, ...], owners: frozenset[_Owner], control_fd: int) -> str:
    """Return all of a jail's configuration except its mounts."""
    init_arguments = (control_fd, int(has_own_user()), *cores)
    inside_id = 0 if profile.as_root else INSIDE_ID
    config = NsJailConfig(
        hostname="jail",
        cwd=profile.work_folder,
        time_limit=0,  # the runner enforces the time limits, and the worker has its own timeout in case that fails
        nice_level=0,
        disable_rl=True,
        log_level=LogLevel.ERROR,
        iface_no_lo=not profile.full_system,
        # Only for init, and only within the jail's user namespace.
        cap=["CAP_SYS_ADMIN", *(_CONTAINER_CAPABILITIES if profile.as_root else ())],
        pass_fd=[control_fd],
        uidmap=_id_map(inside_id, os.geteuid(), (owner.uid for owner in owners)),
        gidmap=_id_map(inside_id, os.getegid(), (owner.gid for owner in owners)),
        seccomp_string=[profile.seccomp_policy()],
        exec_bin=Exe(path="/init", arg=[str(argument) for argument in init_arguments]),
    )
    return to_textproto(config)


@functools.cache
def has_own_user() -> bool:
    """Return whether jails can run as OUTSIDE_ID. That needs root, but a rootless container may map only one id."""
    if os.geteuid() != 0:
        return False
    for line in Path("/proc/self/uid_map").read_text().splitlines():
        first, _, count = map(int, line.split())
        if first <= OUTSIDE_ID < first + count:
            return True
    return False


def host_owner() -> tuple[int, int]:
    """Return the user and group id that jailed programs have on the host."""
    return (OUTSIDE_ID, OUTSIDE_ID) if has_own_user() else (os.geteuid(), os.getegid())


def _mounts(spec: JailSpec, read_only: Mapping[str, Path]) -> list[str]:
    mounts = [_scratch_mount(target, spec) for target in (spec.profile.work_folder, "/tmp")]
    for target, device in (_DEVICES | dict(spec.devices)).items():
        mounts.append(_mount(src=str(device), dst=target, is_bind=True, rw=True, is_dir=False))
    for target, source in read_only.items():
        is_dir = target in spec.layer_mounts or (target in spec.folders and source.is_dir())
        mounts.append(_mount(src=str(source), dst=target, is_bind=True, is_dir=is_dir, nosuid=True, nodev=True))
    mounts += _symlinks(spec.links)
    if spec.profile.full_system:
        mounts += _full_system_mounts()
    return mounts


@functools.lru_cache(maxsize=4096)
def _mount(**fields: Any) -> str:
    """Return the configuration of one mount, from the fields of a MountPt."""
    return f"mount {{\n{to_textproto(MountPt(**fields))}\n}}"


def _scratch_mount(target: str, spec: JailSpec) -> str:
    if source := spec.disk_folders.get(target):
        return _mount(src=str(source), dst=target, is_bind=True, is_dir=True, rw=True, nosuid=True, nodev=True)
    if not spec.persistent_bytes:
        return _mount(dst=target, fstype="tmpfs", is_dir=True)  # each execution mounts its own over this one
    options = f"size={spec.persistent_bytes},nr_inodes={_MAX_PERSISTENT_FILES},mode=755"
    return _mount(dst=target, fstype="tmpfs", is_dir=True, rw=True, nosuid=True, nodev=True, options=options)


def _full_system_mounts() -> list[str]:
    kernel_mount = functools.partial(_mount, is_dir=True, nosuid=True, nodev=True, noexec=True)
    return [
        # Each execution mounts its own /proc and /dev/shm over these two.
        kernel_mount(dst="/proc", fstype="proc", rw=True),
        _mount(dst="/dev/shm", fstype="tmpfs", is_dir=True),
        kernel_mount(dst="/sys", fstype="sysfs"),
        *_symlinks(_DESCRIPTOR_LINKS),
    ]


def _symlinks(targets: Mapping[str, str]) -> list[str]:
    return [_mount(src=target, dst=link, is_symlink=True) for link, target in targets.items()]


def _id_map(inside_id: int, worker_id: int, folder_owner_ids: Iterable[int]) -> list[IdMap]:
    """Map the jail's user or group ids to the host's. The program's id comes first.

    nsjail mounts under that id, and its capabilities apply only to files whose owners are mapped. So each owner of a
    private folder above a mount's source, such as root's home, gets a spare id in the jail. The program has no
    capabilities, so it cannot switch to one of them.
    """
    host_ids = [OUTSIDE_ID, *sorted(set(folder_owner_ids) - {OUTSIDE_ID})] if has_own_user() else [worker_id]
    return [IdMap(str(jail_id), str(host_id)) for jail_id, host_id in enumerate(host_ids, start=inside_id)]


@functools.lru_cache(maxsize=256)
def _private_folder_owners(folder: str) -> frozenset[_Owner]:
    """Return the owner of each folder, from this one up to the root, that other users may not enter."""
    status = os.stat(folder or os.curdir)
    parent = os.path.dirname(folder)
    owners = frozenset() if parent == folder else _private_folder_owners(parent)
    others_may_enter = status.st_mode & 0o001
    return owners if others_may_enter else owners | {_Owner(status.st_uid, status.st_gid)}
