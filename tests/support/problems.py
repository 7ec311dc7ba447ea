"""Algorithmic problems and C++ sources for tests."""

import uuid
from pathlib import Path

from fjudge_gateway.db import small_sources

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/algorithmic"
TEST_PROBLEMS = ROOT / "tests/problems"

SUM = "algorithmic/sum"
BROKEN = "algorithmic/unbuildable"  # every submission to it ends in `error`
LFS_POINTER = f"version https://git-lfs.example/spec/v1\noid sha256:{'0' * 64}\nsize 1234\n"
CHECKER = (TEST_PROBLEMS / "sum/chk.cc").read_text()
ADDER = '#include <cstdio>\nint main() { long a, b; scanf("%ld %ld", &a, &b); printf("%ld\\n", a + b); }\n'
SLEEPER = "#include <unistd.h>\nint main() { pause(); }\n"
# Sleeps until the test sends it SIGUSR1, and then gives the right answer.
AWAITS_SIGNAL = """
#include <csignal>
#include <cstdio>
#include <unistd.h>
int main() { signal(SIGUSR1, [](int) { puts("3"), fflush(stdout), _exit(0); }); pause(); }
"""


def fresh(source):
    """Append a random comment to a C++ source, so that the judge does not have it cached."""
    return f"{source}// {uuid.uuid4()}\n"


def too_large_for_the_database(source):
    """Pad a source with spaces, so that the judge keeps it in the store."""
    return source.ljust(small_sources.MAX_BYTES + 1)


def write_problem(folder, config="test_count: 1\n", files=None):
    """Write an a+b problem with one case. `files` adds or replaces files, and a value of None leaves one out."""
    contents = {
        "config.yaml": config,
        "statement.txt": "Add two numbers.\n",
        "chk.cc": CHECKER,
        "testdata/1.in": "1 2\n",
        "testdata/1.ans": "3\n",
    }
    return write_files(folder, contents | (files or {}))


def write_files(folder, contents):
    """Write a mapping of relative paths to text or bytes into a folder, skipping None values. Return the folder."""
    for name, content in contents.items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder
