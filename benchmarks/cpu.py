"""Reads how much CPU time processes have used."""

import os
import time
from pathlib import Path


def process_cpu_s(pid: int) -> float:
    """Return the CPU time of all of a process's threads, or 0 if it has exited."""
    try:
        return time.clock_gettime((~pid << 3) | 2)  # the id that clock_getcpuclockid(3) would return
    except OSError:
        return 0


def exited_children_cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def postgres_cpu_s(pid: int) -> float:
    """Return the CPU time of a PostgreSQL server's child processes, which do all of its work."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return exited_children_cpu_s(pid) + sum(process_cpu_s(int(child)) for child in children)
