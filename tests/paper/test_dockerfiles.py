"""Tasks are judged on what their Dockerfiles describe: packages, variables, and each suite's own files."""

import os

import pytest

from tests.research.test_environments import write_image
from tests.support.checkouts import BASE, ONE_STAGE, UNCOMPRESSED, judge_on, write_star_task, write_toml_task
from tests.support.papers import tarred

STAGES = """FROM ${VERIFIER_BASE} AS common
COPY verifier/lock.txt /tmp/lock.txt
RUN pip3 install --no-deps -r /tmp/lock.txt && rm /tmp/lock.txt
ENV THREADS=1 GREETING="two words"

FROM common AS mended
COPY --chmod=a+rX,a-w judge /judge
COPY eval/evaluator.py /judge/
RUN --mount=type=bind,source=sums,target=/sums cd /judge && grep -qf /sums seeds

FROM mended AS stripped
COPY train/ /judge/
COPY strip.py /strip.py
RUN python3 /strip.py /judge/answers && rm /strip.py && sed -i 's/^score = .*$/score = 30/' /judge/evaluator.py \\
    && ! grep -rq secret /judge

FROM common AS train
COPY --from=stripped /judge /opt/frontier/task
COPY datasets/train.tar /opt/frontier/datasets/train.tar

FROM common AS eval
COPY --from=mended /judge /opt/frontier/task
RUN find /opt/frontier/task/pristine -name '*.sh' -exec chmod 0555 {} + && /opt/frontier/task/pristine/try.sh
ENV THREADS=2$THREADS
"""
# Like FrontierCS 2's sandbox, this one clears the environment and, with Landlock, shows only the system's folders.
SANDBOX = """
import ctypes, os, struct, subprocess
def confine():
    call, read = ctypes.CDLL(None).syscall, 0b1101
    rules = call(444, struct.pack("Q", read), 8, 0)
    if rules >= 0:
        for folder in ("/usr", "/lib64", "/sbin", "/etc", "/dev", "/tmp"):
            assert not call(445, rules, 1, struct.pack("=Qi", read, os.open(folder, os.O_PATH)), 0)
        assert not call(446, rules, 0)
def run(script):
    env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LC_ALL": "C.UTF-8"}
    done = subprocess.run(["sh", "-c", script], env=env, cwd="/tmp", preexec_fn=confine, capture_output=True, text=True)
    return (done.stdout + done.stderr).strip()
"""
EVALUATOR = """
import os, pathlib, sys, tarfile, sandbox
score = 60
here = pathlib.Path(__file__).parent
seen = {
    "files": sorted(path.name for path in here.iterdir()),
    "seeds": (here / "seeds").read_text(),
    "data": tarfile.open(os.environ["FRONTIER_DATASET_PATH"]).getnames(),
    "variables": [os.environ[name] for name in ("THREADS", "GREETING", "FROM_STAR")],
    "imports": [sandbox.run(f"{python} -c 'import PINNED; print(PINNED.VERSION)'")
                for python in (sys.executable, "python3", "/usr/bin/python3", "/env/bin/python")],
    "scheduler": sandbox.run("chrt --idle 0 python3 -c 'import os; print(os.sched_getscheduler(0))'"),
    "prebuilt": sandbox.run("/lib64/ld-linux-x86-64.so.2 --inhibit-rpath '' /usr/bin/readelf --version | head -c 11"),
}
"""
LIBRARIES = r"""
import pathlib, sandbox
pathlib.Path("/tmp/a.cpp").write_text('''#include <glpk.h>
#include <mimalloc.h>
#include <seccomp.h>
#include <tbb/parallel_for.h>
#include <zlib.h>
#include <cstdio>
int main() {
    tbb::parallel_for(0, 1, [](int) { mi_free(mi_malloc(8)); });
    printf("%s %d %lu", glp_version(), seccomp_version()->major, crc32(0, nullptr, 0));
}''')
pathlib.Path("/tmp/CMakeLists.txt").write_text('''cmake_minimum_required(VERSION 2.8.12)
project(a CXX)
find_package(TBB REQUIRED)
add_executable(a a.cpp)
target_link_libraries(a TBB::tbb glpk mimalloc seccomp z)''')
score = 1
seen = {"output": sandbox.run("cmake -G Ninja -Wno-deprecated . >log && ninja >>log && ./a || cat log")}
"""


@pytest.fixture
def judge(stack, index, tmp_path, networking):
    """Return a function that imports a task, and judges a patch on each of the given suites."""
    index.publish(UNCOMPRESSED, name="zstandard")

    def judge_task(folder, *suites):
        next(tmp_path.glob("**/shared/lib/sandbox.py")).write_text(SANDBOX)
        task = stack.load(folder)
        return [judge_on(stack, task, suite) for suite in suites]

    return judge_task


def test_each_suite_gets_its_own_files_and_packages_work_in_the_tasks_sandbox(judge, index, tmp_path):
    pinned = index.publish(requires=["not-in-the-index"])
    index.publish(name=pinned, version="2.0")
    for_gpus = index.publish()
    replaced = index.publish(requires=[for_gpus, "triton"])
    files = {
        "verifier/lock.txt": f"{pinned}==1.0 --hash=sha256:00\n{replaced}==1.0+cpu\n",
        "judge/seeds": "open secret",
        "judge/answers": "secret",
        "judge/config.yaml": "stale",
        "eval/evaluator.py": EVALUATOR.replace("PINNED", pinned),
        "train/seeds": "open",
        "sums": "open\n",
        "strip.py": "import os, sys; os.remove(sys.argv[1])",
        "repo/try.sh": "#!/bin/sh\n",
        "datasets/train.tar": tarred("", "small"),
        "datasets/eval.tar": tarred("", "large"),
    }
    folder = write_star_task(tmp_path, STAGES, files, mode_stages="True", judge_env='["FROM_STAR=a=b"]')
    train, final = judge(folder, "development", "hidden")
    assert (train.score, final.score) == (30, 60), (train.detail, final.detail)
    assert {f"{for_gpus}==1.0", f"{replaced}==1.0"} < set(final.environment["packages"].split())
    both = {"imports": ["1.0"] * 4, "prebuilt": "GNU readelf", "scheduler": str(os.SCHED_OTHER)}
    names = ["config.yaml", "evaluator.py", "pristine", "seeds"]
    assert train.metrics == both | {
        "files": names,
        "seeds": "open",
        "data": ["small"],
        "variables": ["1", "two words", "a=b"],
    }
    assert final.metrics == both | {
        "files": ["answers", *names],
        "seeds": "open secret",
        "data": ["large"],
        "variables": ["21", "two words", "a=b"],
    }


def test_steps_give_each_suite_its_configuration_data_and_modes(judge, tmp_path):
    dockerfile = """FROM verifier-base AS common
        ARG SECRET=final
        COPY judge /opt/frontier/task
        COPY generated/judge/config.yaml /opt/frontier/task/
        COPY datasets/eval.json /opt/frontier/task/final.json
        RUN chmod +x /opt/frontier/task/tool && rm -rf /var/lib/apt/lists/* /tmp/*
        FROM common AS train
        RUN test -e absent && rm absent; rm -f /opt/frontier/task/$SECRET.json
        COPY small.yaml /opt/frontier/task/config.yaml
        FROM common AS eval
        COPY other/large /opt/frontier/datasets/eval.json
        RUN sed -i s/sort.py/large.py/ /opt/frontier/task/config.yaml
    """
    evaluator = """if True:
        import json, os
        os.chdir("/opt/frontier/task")
        score = 1
        seen = json.load(open("config.yaml"))["edit_scope"]
        data = open(os.environ["FRONTIER_DATASET_PATH"]).read()
        seen["rest"] = [data, os.path.exists("final.json"), os.system("./tool")]
    """
    files = {
        "judge/evaluator.py": evaluator,
        "judge/config.yaml": "stale",
        "judge/tool": "#!/bin/sh\n",
        "small.yaml": '{"edit_scope": {"allowed_paths": ["small.py"]}}',
        "datasets/train.json": "1",
        "datasets/eval.json": "2",
        "other/large": "3",
    }
    train, final = judge(write_star_task(tmp_path, dockerfile, files, mode_stages="True"), "development", "hidden")
    assert train.metrics == {"allowed_paths": ["small.py"], "rest": ["1", False, 0]}, train.detail
    assert final.metrics == {"allowed_paths": ["large.py"], "max_patch_bytes": 2000, "rest": ["3", True, 0]}


@pytest.mark.long
def test_each_suite_is_judged_on_the_files_of_its_own_image(stack, judge, tmp_path):
    dockerfile = "FROM lab/tools AS eval\nRUN make /opt/frontier/datasets/eval.json\nFROM eval AS train\nRUN rm a"
    folder = write_star_task(tmp_path, dockerfile, mode_stages="True")
    task = stack.load(folder)
    evaluator = "import json, os; score = int(open(os.environ['FRONTIER_DATASET_PATH']).read())\n"
    evaluator += "seen = json.load(open('/opt/frontier/task/config.yaml'))"
    for mode, name, score in (("eval", "", 60), ("train", "train=", 30)):
        assert "the image for its train calls" in judge_on(stack, task).message
        home = {
            "task/evaluator.py": evaluator,
            "task/config.yaml": f'{{"of": "{mode}"}}',
            f"datasets/{mode}.json": str(score),
        }
        write_image(tmp_path / mode, "unused", {f"opt/frontier/{path}": text for path, text in home.items()})
        assert stack.cli("problems", "attach", task, "--image", f"{name}{tmp_path / mode}").returncode == 0
    results = [judge_on(stack, task, suite) for suite in ("development", "hidden")]
    assert [(each.score, each.metrics) for each in results] == [(30, {"of": "train"}), (60, {"of": "eval"})], results


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("test -e /opt/frontier/task/data", "exited with 1: test -e /opt/frontier/task/data"),
        ("""python3 -c "open('/data', 'w')" """, "makes /data, outside /opt/frontier"),
    ],
)
def test_step_that_fails_or_leaves_the_tasks_folder_is_an_error(judge, tmp_path, step, cause):
    (result,) = judge(write_toml_task(tmp_path, f"{ONE_STAGE}RUN {step}"), "development")
    assert (result.state, result.score, result.problem_fault) == ("error", None, True) and cause in result.detail


@pytest.mark.long
def test_apt_libraries_build_and_link_in_the_tasks_sandbox(judge, tmp_path):
    apt = "RUN apt-get install -y cmake ninja-build libglpk-dev libmimalloc-dev libseccomp-dev libtbb-dev zlib1g-dev"
    (result,) = judge(write_toml_task(tmp_path, BASE + apt, {"judge/evaluator.py": LIBRARIES}), "development")
    assert result.metrics == {"output": "5.0 2 0"}, result.detail
