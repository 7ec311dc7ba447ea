"""The judge works when installed as users install it. These tests fetch packages, as a first `./run up` does."""

import json
import os
import pwd
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.problems import ROOT
from tests.support.repository import committed_copy
from tests.support.stack import Stack

SYSTEM_PATH = "/usr/bin:/bin"


def run_suggested_command(stack):
    _, *arguments = shlex.split(stack.output.read_text().splitlines()[-1])
    result = json.loads(stack.cli(*arguments, "--json").stdout)
    assert result["score"] == pytest.approx(94.48, abs=0.01)
    return result, arguments


@pytest.mark.long
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_package_contains_everything_that_fjudge_up_needs(tmp_path, source):
    if source == "git":
        package = f"git+{committed_copy(tmp_path / 'repository').as_uri()}"
    else:
        build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
        subprocess.run(build, cwd=ROOT, check=True)
        (package,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    # With the wheel's own list of dependencies, at the versions that the checkout pins.
    pins = [line.split()[0] for line in (ROOT / "requirements/all.txt").read_text().splitlines() if "==" in line]
    (tmp_path / "pins.txt").write_text("\n".join(pins))
    install = ["install", "-qq", "--no-compile", "-c", tmp_path / "pins.txt", package]
    subprocess.run([tmp_path / "venv/bin/pip", *install], check=True)

    (tmp_path / "elsewhere").mkdir()
    with Stack(tmp_path / "data", command=[tmp_path / "venv/bin/fjudge"], cwd=tmp_path / "elsewhere") as stack:
        _, arguments = run_suggested_command(stack)
    assert Path(arguments[-1]).is_relative_to(tmp_path / "venv")


@pytest.mark.skipif(os.geteuid() != 0, reason="the whole suite is running as an ordinary user")
@pytest.mark.skipif(not shutil.which("python3", path=SYSTEM_PATH), reason="there is no system Python")
@pytest.mark.timeout(600)
@pytest.mark.long
def test_ordinary_user_goes_from_a_bare_checkout_to_a_score():
    user = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        shutil.copytree(ROOT, home / "checkout", ignore=shutil.ignore_patterns(".*", "__pycache__"))
        subprocess.run(["chown", "-R", f"{user.pw_uid}:{user.pw_gid}", home], check=True)
        env = {"HOME": name, "PATH": SYSTEM_PATH, "XDG_CACHE_HOME": "", "FJUDGE_CACHE": ""}
        as_user = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": [], "cwd": home / "checkout"}
        with Stack(home / "data", env=env, command=["./run"], **as_user) as stack:
            result, _ = run_suggested_command(stack)
            doctor = stack.cli("doctor")
    assert doctor.returncode == 0
    assert [limitation.partition(":")[0] for limitation in result["limitations"]] == ["no cgroup", "no separate user"]
    assert all(f"limited {limitation}" in doctor.stdout for limitation in result["limitations"])
    assert "Delegate=yes" in doctor.stdout
