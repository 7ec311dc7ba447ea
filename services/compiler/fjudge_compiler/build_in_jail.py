"""Builds a Python environment inside a jail: `build_in_jail.py RECIPE PROJECT_VARIABLE WHEELS_FOLDER`.

The current folder becomes the environment. The script writes a tar archive of it to stdout, the build log to stderr,
and a description of what was built to the file REPORT. It imports only the standard library.
"""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

REPORT = ".report.json"
_TOOLS = Path(sys.executable).parent
_WARM_UP_TIMEOUT_S = 3600
_PRINT_PACKAGE_FOLDERS = "import sys; print(*(path for path in sys.path if path.endswith('-packages')), sep='\\n')"
_PACKAGES_OWN_TESTS = "/tests/|/testing/_internal/"  # much of a scientific package's source, and seldom imported
_PRINT_VERSION = "import platform; print(platform.python_version())"
_PRINT_JULIA_PATHS = "import juliapkg; print(juliapkg.executable(), juliapkg.project(), sep='\\n')"


def main(recipe: dict[str, Any], project_variable: str, wheels_folder: str) -> None:
    """Create a virtual environment, install the recipe's packages in it, and write it to stdout."""
    root = Path.cwd()
    python = root / "bin/python"
    base_python = shutil.which("python3") or shutil.which("python")
    if not base_python:
        sys.exit("the image has no python3 on its PATH")
    os.environ.update(UV_CACHE_DIR=f"{root}/.cache", UV_NO_CONFIG="1", UV_NO_PROGRESS="1", UV_PYTHON_DOWNLOADS="never")
    _run(_TOOLS / "uv", "venv", "--quiet", "--allow-existing", "--python", base_python, root)
    (site,) = root.glob("lib/python*/site-packages")
    base_sites = []
    if recipe.get("image") or recipe.get("parent"):
        base_sites = _run(base_python, "-c", _PRINT_PACKAGE_FOLDERS).splitlines()
    _install(recipe, base_python, python, extends_base=bool(base_sites))
    # The new Python would run the packages' start-up files, and a build from wheels must run none of their code.
    compile_all = [base_python, "-I", "-W", "ignore", "-m", "compileall", "-qq", "-x", _PACKAGES_OWN_TESTS]
    subprocess.call([*compile_all, str(site)], stdout=subprocess.DEVNULL)
    _extend_search_path(site, base_sites, project_variable)
    interpreter = _run(base_python, "-c", _PRINT_VERSION).strip()
    lock = _installed_versions([str(site), *base_sites])
    if wheels := recipe.get("keep_wheels"):
        _download_wheels(wheels, lock, interpreter, wheels_folder)
    shutil.rmtree(".cache", ignore_errors=True)
    variables, unavailable = _warm_up(recipe.get("warm_up", ()), python, root)
    if subprocess.call([_TOOLS / "tar", "--create", "--sort=name", "--file=-", "."]):
        sys.exit("tar could not archive the environment")
    report = {"interpreter": interpreter, "lock": lock, "variables": variables, "unavailable": unavailable}
    Path(REPORT).write_text(json.dumps(report))


def _install(recipe: dict[str, Any], base_python: str, python: Path, extends_base: bool) -> None:
    requirements = recipe.get("requirements", [])
    install: list[str | Path] = [_TOOLS / "uv", "pip", "install"]
    if recipe.get("wheels_only"):
        install += ["--only-binary", ":all:"]
    options = ["--overrides", _write_list("overrides", recipe["overrides"])] if recipe.get("overrides") else []
    if requirements and extends_base:
        # Install only what the base is missing. A dry run against the base's Python lists those packages.
        dry_run = ["--dry-run", "--break-system-packages", "--python", base_python]
        listing = _write_list("requirements", requirements)
        changes = _run(*install, *options, *dry_run, "-r", listing, stderr=subprocess.STDOUT)
        requirements = re.findall(r"^ \+ (.+)$", changes, re.MULTILINE)
        options = ["--no-deps"]
    if requirements:
        _run(*install, *options, "--python", python, "-r", _write_list("requirements", requirements))
    if alone := recipe.get("without_dependencies"):
        _run(*install, "--no-deps", "--python", python, "-r", _write_list("alone", alone))


def _extend_search_path(site: Path, base_sites: list[str], project_variable: str) -> None:
    """Let the environment import the base's packages, and from the folder that `project_variable` names at run time."""
    lines = [f"import site; site.addsitedir({path!r})" for path in base_sites]
    lines.append(f"import os, sys; sys.path.extend(filter(None, [os.environ.get({project_variable!r})]))")
    (site / "zz_judge.pth").write_text("\n".join(lines) + "\n")


def _installed_versions(sites: list[str]) -> dict[str, str]:
    """Return each installed package's version. If a package is in several folders, the first folder wins."""
    packages = list(importlib.metadata.distributions(path=sites))
    return {package.name: package.version for package in reversed(packages) if package.name}


def _download_wheels(requirements: list[str], lock: dict[str, str], python_version: str, folder: str) -> None:
    """Download wheels at the installed versions, for a task that installs packages while it has no network."""
    constraints = _write_list("locked", [f"{name}=={version}" for name, version in lock.items()])
    options = ["--quiet", "--only-binary", ":all:", "--python-version", python_version, "--dest", folder]
    listing = _write_list("wheels", requirements)
    _run(sys.executable, "-m", "pip", "download", *options, "-c", constraints, "-r", listing)


def _warm_up(modules: list[str], python: Path, root: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Import each module, so that what it downloads on first use is kept, including what goes to the home folder.

    Return the environment variables that the modules need later, and the error of each module that failed.
    """
    (root / "home").mkdir()
    os.environ.update(
        HOME=f"{root}/home", JULIA_DEPOT_PATH=f"{root}/julia:", JULIA_CPU_TARGET="generic;haswell,clone_all"
    )
    variables = {}
    unavailable = {}
    for module in modules:
        try:
            result = subprocess.run([python, "-c", f"import {module}"], capture_output=True, timeout=_WARM_UP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            unavailable[module] = f"importing the module took more than {_WARM_UP_TIMEOUT_S} s"
            continue
        if result.returncode != 0:
            unavailable[module] = result.stderr[-1000:].decode(errors="replace")
        elif (root / "julia").is_dir():
            # Record where Julia is. Searching for it takes a lock in its folder, which will be read-only.
            executable, project = _run(python, "-c", _PRINT_JULIA_PATHS).splitlines()[-2:]
            variables = {
                "PYTHON_JULIACALL_EXE": executable,
                "PYTHON_JULIACALL_PROJECT": project,
                "PYTHON_JULIAPKG_OFFLINE": "yes",
                "JULIA_DEPOT_PATH": f"/tmp/julia:{root}/julia:",
            }
    return variables, unavailable


def _write_list(name: str, lines: list[str]) -> str:
    """Write the lines to a temporary file, and return its path."""
    path = f"/tmp/{name}.txt"
    Path(path).write_text("".join(f"{line}\n" for line in lines))
    return path


def _run(*command: str | Path, stderr: int | None = None) -> str:
    """Run a command and return its output. Exit if the command fails."""
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, text=True, errors="replace")
    if result.returncode != 0:
        sys.exit(f"{result.stdout}{Path(command[0]).name} exited with {result.returncode}")
    return result.stdout


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2], sys.argv[3])
