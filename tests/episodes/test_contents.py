"""The programs, the Python and the problem's files that a workspace holds."""

import base64
import json
import re
import shutil

import pytest

from fjudge.programs import runtime
from tests.research.test_environments import write_image
from tests.support.tasks import write_task

CMAKE_PROJECT = """cmake_minimum_required(VERSION 3.1)
project(demo CXX)
add_library(part STATIC part.cpp)
add_executable(demo main.cpp)
target_link_libraries(demo part)
"""
CRASHES = "int fall(int *nowhere) { return *nowhere; }"
CALLS_IT = "#include <vector>\nint fall(int *);\nint main() {\nstd::vector<int> v{4, 2};\nreturn fall(nullptr); }"
TRACES_THE_RUNNER = """import ctypes, os
libc = ctypes.CDLL(None, use_errno=True)
buffer = ctypes.create_string_buffer(8)
here, there = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), 8), (ctypes.c_size_t * 2)(0x400000, 8)
attach, seize = (lambda request=request: libc.ptrace(request, 1, 0, 0) for request in (16, 0x4206))
for call in (attach, seize, lambda: libc.process_vm_readv(1, here, 1, there, 1, 0)):
    print(call(), os.strerror(ctypes.get_errno()))
"""
PRINTS_VERSION = "def main(): print(VERSION)"


def succeeds(player, command):
    """Run a script that must not fail at any step, and return its output."""
    result = player("bash", command=f"set -e; {command}")
    assert not result.is_error, result.text
    return result.text.removesuffix("(exit 0)").strip()


def give_wheels(player, index, *names):
    """Copy packages' wheels into /tmp/wheels, and make that pip's only index."""
    player("write_file", path="/tmp/home/.pip/pip.conf", content="[global]\nno-index = true\nfind-links = /tmp/wheels")
    wheels = [wheel for name in names for wheel in (index.folder / name).iterdir()]
    copies = (f"base64 -d <<<{base64.b64encode(wheel.read_bytes()).decode()} >{wheel.name}" for wheel in wheels)
    succeeds(player, f"mkdir /tmp/wheels; cd /tmp/wheels; {'; '.join(copies)}")


def check_tools(player):
    for name, content in {"CMakeLists.txt": CMAKE_PROJECT, "part.cpp": CRASHES, "main.cpp": CALLS_IT}.items():
        player("write_file", path=f"demo/{name}", content=content)
    assert succeeds(player, "cd demo; git init -q; git add .; git commit -qm first; git log --format=%s") == "first"
    built = succeeds(player, "cd demo; cmake -B build -DCMAKE_BUILD_TYPE=Debug; make -C build")
    assert f"identification is GNU {succeeds(player, 'g++ -dumpfullversion')}" in built
    session = succeeds(player, "gdb -batch -ex 'break 5' -ex run -ex 'print v' -ex continue -ex bt demo/build/demo")
    assert "Breakpoint 1, main" in session and "= {4, 2}" in session and "SIGSEGV" in session
    assert "in fall (nowhere=0x0) at /work/demo/part.cpp:1\n#1" in session and "randomization" not in session
    assert succeeds(player, "curl -s file:///work/demo/part.cpp") == CRASHES
    assert "ps" in succeeds(player, "ps -eo comm").split()
    assert "Maximum resident set size" in succeeds(player, "command time -v true")
    assert succeeds(player, "python -c 'import numpy; print(numpy.linalg.inv([[4.0]]))'") == "[[0.25]]"


def test_tools_build_debug_and_commit_with_no_set_up(play):
    player = play()
    check_tools(player)
    assert succeeds(player, "/usr/bin/time -f %x true; type -t time") == "0\nkeyword"


def test_leaks_are_found_and_the_runner_cannot_be_traced(play):
    player = play()
    player("write_file", path="leak.cpp", content="int main() { for (int i = 0; i < 9; i++) new int; }")
    assert "LeakSanitizer: detected memory leaks" in player.bash("g++ -fsanitize=address leak.cpp && ./a.out")
    player("write_file", path="trace.py", content=TRACES_THE_RUNNER)
    assert succeeds(player, "python trace.py").splitlines() == ["-1 Operation not permitted"] * 3
    # A command can make the runner its tracer. That ends only the command.
    traced = "import ctypes, os; ctypes.CDLL(None).ptrace(0, 0, 0, 0); os.kill(os.getpid(), 10)"
    assert player.bash(f"exec python -c '{traced}'") == "(exit 137)"
    assert succeeds(player, "echo alive") == "alive"


def test_pip_installs_upgrades_and_uninstalls(play, index):
    player = play()
    name = index.publish(PRINTS_VERSION, requires=["numpy"], script=True)
    index.publish(PRINTS_VERSION, name=name, version="2.0", script=True)
    give_wheels(player, index, name)
    assert "Requirement already satisfied: numpy" in succeeds(player, f"pip install {name}==1.0")
    assert succeeds(player, f"{name}; python -m pip install -q --upgrade {name}; {name}") == "1.0\n2.0"
    assert succeeds(player, f"pip uninstall -qy {name}; ! command -v {name}; ls ~/.venv/lib/*/*") == "zz_workspace.pth"
    assert re.fullmatch(r"numpy==[\d.]+", succeeds(player, "pip freeze; rm -rf ~"))
    assert succeeds(player, "python -c 'import numpy, sys; print(sys.prefix)'") == "/tmp/home/.venv"


def check_pip_on_environment(player, index, required):
    """`required` is in the task's environment at version 1.0, with a script."""
    index.publish(PRINTS_VERSION, name=required, version="2.0")  # with no script, so the environment's one runs
    added = index.publish(requires=[required])
    give_wheels(player, index, required, added)
    assert f"Requirement already satisfied: {required}" in succeeds(player, f"pip install {added}")
    assert succeeds(player, f"{required}; pip install -qU {required}; {required}") == "1.0\n2.0"
    listed = {each["name"]: each["version"] for each in json.loads(succeeds(player, "pip list --format json"))}
    assert (listed[required], listed[added], "numpy" in listed) == ("2.0", "1.0", True)
    assert "the evaluation may lack it" in player.started.prompt
    finds = f"from importlib.util import find_spec as find; print(find('numpy'), find('{added}'))"
    assert succeeds(player, f'/env/bin/python -c "{finds}"; /env/bin/{required}') == "None None\n1.0"


def test_pip_adds_to_a_tasks_packages_and_leaves_the_evaluations_python_alone(stack, play, index, tmp_path):
    required = index.publish(PRINTS_VERSION, script=True)
    player = play(stack.load(write_task(tmp_path / required, requires=[f"{required}==1.0"])))
    check_pip_on_environment(player, index, required)


@pytest.mark.long
def test_tasks_own_numpy_comes_before_the_pinned_one(stack, play, index, tmp_path):
    index.publish(name="numpy", version="0.1")
    try:
        player = play(stack.load(write_task(tmp_path / "own-numpy", requires=["numpy==0.1"])))
        assert succeeds(player, "python -c 'import numpy; print(numpy.VERSION)'") == "0.1"
    finally:
        shutil.rmtree(index.folder / "numpy")


@pytest.mark.long
@pytest.mark.parametrize("system", [*runtime.VERSIONS, "compilers", "image"])
def test_tools_pip_and_venv_work_on_every_system(stack, play, index, tmp_path, system):
    required = index.publish(PRINTS_VERSION, script=True)
    configs = {
        "compilers": "runtime: {docker: {image: 'ubuntu:24.04'}, apt_packages: [build-essential]}\n",
        "image": "runtime: {docker: {image: lab/plain}}\n",
    }
    folder = write_task(tmp_path / required, configs.get(system, ""), requires=[f"{required}==1.0"])
    if system in runtime.VERSIONS:
        with (folder / "resources/pyproject.toml").open("a") as project:
            project.write(f'requires-python = "=={system}.*"\n')
    task = stack.load(folder)
    if system == "image":
        write_image(tmp_path / "image.tar", index.publish())
        assert stack.cli("problems", "attach", task, "--image", tmp_path / "image.tar").returncode == 0
    player = play(task)
    python, compiler = {"compilers": ("3.12", "13"), "image": ("3.11", "12")}.get(system, (system, "12"))
    assert succeeds(player, "python -V").startswith(f"Python {python}.")
    assert succeeds(player, "g++ -dumpversion").startswith(compiler)
    check_tools(player)
    succeeds(player, "echo 'int main() {}' >a.cpp; g++ -fsanitize=address a.cpp; ./a.out")
    check_pip_on_environment(player, index, required)
    in_venv = f"python -m venv mine; . mine/bin/activate; pip install -q {required}==1.0; command -v {required}"
    assert succeeds(player, f"{in_venv}; pip freeze") == f"/work/mine/bin/{required}\n{required}==1.0"


def test_files_are_where_the_statement_and_the_briefing_say(stack, play, tmp_path):
    files = {
        "readme": "Edit /app/bot/main.py, after reading `resources/rules.txt`. Run /app/submit.sh, or hidden.txt.",
        "harbor/app/bot/main.py": "start",
        "resources/rules.txt": "rules",
        "resources/answers.txt": "answers",
    }
    player = play(stack.load(write_task(tmp_path / "arena", "judge: {public: [resources/rules.txt]}\n", files, [])))
    assert player("read_file", path="/app/bot/main.py").text == "start"
    assert not player("write_file", path="/app/bot/main.py", content="mine").is_error
    assert succeeds(player, "cat bot/main.py resources/*") == "minerules"
    listed = [line[2:] for line in player.started.prompt.splitlines() if line.startswith("- ") and "->" not in line]
    assert sorted(listed) == sorted(succeeds(player, "find /work -type f").split())
    assert "you are not given: `/app/submit.sh`, `hidden.txt`." in player.started.prompt


def test_starter_code_of_a_patch_is_a_git_repository_and_its_scripts_can_be_run(stack, play, tmp_path):
    files = {"harbor/app/bot/main.py": "start\n", "harbor/app/make_patch.sh": "git -C /app/bot diff | tail -2"}
    config = "runtime: {language: patch}\njudge: {isolation: in_process}\n"
    player = play(stack.load(write_task(tmp_path / "patched", config, files, [])))
    assert succeeds(player, "echo mine >bot/main.py; ./make_patch.sh") == "-start\n+mine"
    assert succeeds(player, "git -C bot commit -qam mine && setsid -w bc <<<2^10") == "1024"
    assert succeeds(player, "echo packed | xz | xz -d && patch -v >/dev/null && unzip -v >/dev/null") == "packed"
