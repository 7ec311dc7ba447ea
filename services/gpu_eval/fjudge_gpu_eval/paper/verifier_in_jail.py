"""Runs FrontierCS 2's verifier inside a jail: `verifier_in_jail.py VERIFIER [SECONDS]`.

SECONDS is the time limit of a task that has a GPU. The table of workloads is only in the evidence archive, which the
host cannot decompress, so this script copies it to evidence.json. It must work on the Python of any task's image.
"""

import ctypes
import errno
import importlib
import os
import struct
import subprocess
import sys
import tarfile
import time

WORKSPACE = "workspace"  # a folder for the evaluator's scratch files
_LANDLOCK_CREATE_RULESET = 444
_SET_NO_NEW_PRIVILEGES, _SET_SECCOMP, _SECCOMP_FILTER = 38, 22, 2
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_FAIL_WITH, _ALLOW = 0x00050000, 0x7FFF0000


def main(verifier: str, gpu_seconds: str = "") -> None:
    if gpu_seconds:
        os.environ["FRONTIER_VERIFIER_LOCAL_DEADLINE"] = str(time.monotonic() + float(gpu_seconds))
        # The verifier's sandbox prefers Landlock, and there it refuses the sockets that CUDA needs. Without Landlock it
        # uses namespaces, as it does on FrontierCS 2's GPU machines.
        _answer_call(_LANDLOCK_CREATE_RULESET, errno.ENOSYS)
    os.mkdir(WORKSPACE)
    subprocess.call([sys.executable, verifier])
    decompressor = importlib.import_module("zstandard").ZstdDecompressor()
    with (
        open("evidence.tar.zst", "rb") as file,
        tarfile.open(fileobj=decompressor.stream_reader(file), mode="r|") as tar,
    ):
        member = next(tar.extractfile(one) for one in tar if one.name == "metrics.json")
        with open("evidence.json", "wb") as evidence:
            evidence.write(member.read() if member else b"")


def _answer_call(number: int, error: int) -> None:
    """Make a system call do nothing and return `error`, in this process and in all that it starts."""
    instructions = [
        (_LOAD, 0, 0, 0),  # the call's number
        (_JUMP_IF_EQUAL, 0, 1, number),
        (_RETURN, 0, 0, _FAIL_WITH | error),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.prctl(_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0) or libc.prctl(_SET_SECCOMP, _SECCOMP_FILTER, program, 0, 0):
        raise OSError(ctypes.get_errno(), "could not install a seccomp filter")


if __name__ == "__main__":
    main(*sys.argv[1:])
