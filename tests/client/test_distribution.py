"""The light client works as users install it, with nothing of the judge beside it."""

import ast
import email
import importlib.metadata
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import fjudge
from fjudge.programs import runtime
from tests.support.problems import ADDER, ROOT, SUM
from tests.support.repository import committed_copy
from tests.support.stack import clean_env

PROJECT = "packaging/client"
PARTS = {"__init__.py", "errors.py", "py.typed", "api", "client", "rewards", "integrations"}
UNIX_ONLY = {"curses", "fcntl", "grp", "posix", "pty", "pwd", "readline", "resource", "syslog", "termios", "tty"}


def build(target, project, folder):
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", folder]
    subprocess.run(command, cwd=project, check=True, capture_output=True)
    (built,) = folder.iterdir()
    return built


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    return build("sdist", ROOT / PROJECT, tmp_path_factory.mktemp("sdist"))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build("wheel", ROOT / PROJECT, tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def site(wheel, tmp_path):
    """A folder into which the wheel is unpacked."""
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    return tmp_path / "site"


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def requirements(wheel):
    (text,) = [content for name, content in contents(wheel).items() if name.endswith("/METADATA")]
    return [Requirement(line) for line in email.message_from_bytes(text).get_all("Requires-Dist")]


def link_installed(wanted, site):
    """Link this environment's copies of the packages into `site`, with all that they require."""
    for requirement in wanted:
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            package = importlib.metadata.distribution(requirement.name)
            for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (site / name).exists():
                    (site / name).symlink_to(package.locate_file(name))
            link_installed(map(Requirement, package.requires or ()), site)


def run_user_program(stack, python, **env):
    env = clean_env(FJUDGE_URL=stack.url, FJUDGE_TOKEN=stack.new_token(), **env)
    command = [*python, "-X", "dev", Path(__file__).with_name("user_program.py"), SUM, ADDER]
    ran = subprocess.run(command, env=env, capture_output=True, text=True)
    # In development mode asyncio also reports slow callbacks, which a busy host causes.
    complaints = [line for line in ran.stderr.splitlines() if not line.startswith("Executing <")]
    assert (ran.stdout, complaints) == ("ok\n", []), ran.stderr


def test_wheel_has_only_the_clients_parts_and_is_the_same_when_built_from_the_sdist(wheel, sdist, tmp_path):
    assert wheel.name == f"frontier_judge_client-{fjudge.__version__}-py3-none-any.whl"
    assert {name.split("/")[1] for name in contents(wheel) if name.startswith("fjudge/")} == PARTS
    assert {requirement.name for requirement in requirements(wheel)} == {"httpx", "msgspec"}
    with tarfile.open(sdist) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    (project,) = (tmp_path / "source").iterdir()
    assert contents(build("wheel", project, tmp_path / "dist")) == contents(wheel)


def test_only_the_adapters_import_more_than_httpx_msgspec_and_the_portable_standard_library(site):
    imported = {}
    for path in site.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(), feature_version=(3, 10))))
        names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        imported.setdefault(path.parent.name, set()).update(name.partition(".")[0] for name in names)
    assert not imported.pop("integrations") & UNIX_ONLY
    assert set().union(*imported.values()) - (sys.stdlib_module_names - UNIX_ONLY) == {"fjudge", "httpx", "msgspec"}


def test_wheel_works_with_only_its_own_requirements(stack, wheel, site):
    link_installed(requirements(wheel), site)
    run_user_program(stack, [sys.executable, "-S"], PYTHONPATH=str(site))


@pytest.mark.long
@pytest.mark.parametrize(("source", "versions"), [("wheel", "oldest"), ("sdist", "newest"), ("git", "newest")])
def test_python_3_10_installs_and_runs_it(stack, wheel, sdist, tmp_path, source, versions):
    if source == "git":
        package = f"git+{committed_copy(tmp_path / 'repository').as_uri()}#subdirectory={PROJECT}"
    else:
        package = {"wheel": wheel, "sdist": sdist}[source]
    floors = [
        f"{each.name}=={bound.version}"
        for each in requirements(wheel)
        for bound in each.specifier
        if bound.operator == ">="
    ]
    subprocess.run([runtime.prefix("3.10") / "bin/python", "-m", "venv", tmp_path / "venv"], check=True)
    python = tmp_path / "venv/bin/python"
    install = ["install", "-qq", "--only-binary", "msgspec", package, *(floors if versions == "oldest" else ())]
    subprocess.run([python, "-m", "pip", *install], check=True)
    run_user_program(stack, [python])
