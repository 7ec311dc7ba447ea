"""Creates anonymous files in memory. The pinned Python has no os.memfd_create."""

import ctypes
import io

_LIBC = ctypes.CDLL(None, use_errno=True)
_MFD_CLOEXEC = 1


def create(name: str) -> io.FileIO:
    """Return an empty file, open for reading and writing. Raise OSError if the kernel refuses."""
    descriptor = _LIBC.memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "cannot create a file in memory")
    return io.FileIO(descriptor, "r+")
