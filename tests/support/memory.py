"""Measures how much memory another process uses."""

from pathlib import Path


def _status_bytes(pid, field):
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.partition(f"{field}:")[2].split()[0])


def resident_bytes(pid):
    return _status_bytes(pid, "VmRSS")


def peak_memory_growth(pid, call):
    """Call a function. Return by how many bytes a process's resident memory rose meanwhile, at its peak."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak that the kernel has recorded
    before = resident_bytes(pid)
    call()
    return _status_bytes(pid, "VmHWM") - before
