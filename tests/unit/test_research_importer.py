"""Importing research task folders, and reading scores from an evaluator's output."""

from pathlib import Path

import pytest

from fjudge.errors import ProblemError
from fjudge.kinds.registry import find_problems
from fjudge.kinds.research import importer, scoring
from fjudge.kinds.research.amendments import amended_task
from fjudge.kinds.research.groups import GROUPS
from fjudge.records import Bucket
from fjudge_gpu_eval.research import proxy
from tests.support.problems import LFS_POINTER, write_files, write_problem
from tests.support.tasks import write_task


def load(folder):
    return importer.load("research/task", folder, ()).problem


def test_both_kinds_are_found_in_a_checkout_and_a_version_covers_common_folders(tmp_path):
    top = tmp_path / "research/problems"
    write_problem(tmp_path / "algorithmic/problems/1")
    folders = [write_task(top / name) for name in ("alone", "group/category/task")]
    write_files(
        top, {"group/common/table.csv": "1", "group/category/evaluate.sh": "", "group/category/config.yaml": ":"}
    )
    assert list(find_problems(tmp_path)) == ["algorithmic/1", "research/alone", "research/group/category/task"]
    assert list(find_problems(top)) == ["research/alone", "research/group/category/task"]
    assert list(find_problems(top / "group")) == ["research/group/category/task"]
    assert list(find_problems(folders[1])) == ["research/group/category/task"]
    assert list(find_problems(write_task(tmp_path / "elsewhere/lone"))) == ["research/lone"]
    before = [load(folder).version for folder in folders]
    write_files(top, {"group/common/table.csv": "2", "alone/__pycache__/a.pyc": "", "alone/results.json": "{}"})
    assert [load(folder).version == old for folder, old in zip(folders, before, strict=True)] == [True, False]


def test_files_are_hidden_unless_the_author_says_otherwise(tmp_path):
    problem = load(write_task(tmp_path / "t", "judge: {public: docs}", {"docs/a/b.txt": "", "resources/c.csv": ""}))
    assert [name for name, blob in problem.files.items() if blob.bucket == Bucket.PUBLIC] == [
        "t/docs/a/b.txt",
        "t/readme",
    ]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ('\ufeff{\r\n\t"runtime": {"timeout_seconds": 3600}\r\n}', {"timeout_s": 3600, "gpus": 0}),
        (
            "runtime: {resources: {accelerators: {A100-80GB: 1}, cpus: 8+, memory: 32+}}",
            {"gpu_model": "a100-80gb", "cores": 8, "memory_bytes": 32 << 30},
        ),
        ("runtime: {docker: {image: 'python:3.12-slim', gpu: yes}}", {"python": "3.12", "image": None, "gpus": 1}),
        ("runtime: {language: cpp}\ndatasets: []", {"extension": "cpp", "proxy": "program"}),
        ("runtime: {timeout_seconds: 5m, resources: {memory: 512m}}", {"timeout_s": 300, "memory_bytes": 512 << 20}),
    ],
)
def test_runtime_settings_are_parsed_in_each_supported_form(tmp_path, config, expected):
    assert load(write_task(tmp_path / "t", config)).spec.items() >= expected.items()


@pytest.mark.parametrize(
    ("config", "files", "cause"),
    [
        ("runtime: {timeout_second: 5}", {}, "did you mean timeout_seconds"),
        ("runtime:\n  timeout_seconds: 1,800", {}, "line 2"),
        ("runtime: {resources: {memory: 16384}}", {}, "a bare number is GiB"),
        ("runtime: {resources: {accelerators: [L4, T4]}}", {}, "name one model"),
        ("isolation: isolated", {}, "does not belong at the top"),
        ("judge: {public: [../../etc]}", {}, "not a path within"),
        ("dependencies: {uv_project: nowhere}", {}, "pyproject.toml: No such file"),
        ("dependencies: {uv_project: .}", {"pyproject.toml": "[project]\ndependencies = ['a b']"}, "not a requirement"),
        ("tag: x", {"evaluate.sh": "echo 1\r\n"}, "Windows line endings"),
        ("tag: x", {"evaluate.sh": "echo 1\n".encode("utf-8-sig")}, "byte order mark"),
        ("tag: x", {"evaluator.py": "print(1)".encode("utf-16")}, "evaluator.py: it is UTF-16"),
        ("tag: x", {"hidden.txt": LFS_POINTER}, "hidden.txt: it is a Git LFS pointer"),
        ("dependencies: {uv_project: .}", {"pyproject.toml": "[project]\ndependancies = []"}, "mean dependencies"),
        ("tag: x", {"evaluate.sh": None}, "evaluate.sh: missing"),
    ],
)
def test_config_that_would_be_misread_is_refused(tmp_path, config, files, cause):
    with pytest.raises(ProblemError, match=cause):
        load(write_task(tmp_path / "t", config, files))


def test_poetry_dependencies_are_converted_to_requirements(tmp_path):
    project = """[tool.poetry.dependencies]
        python = ">=3.12,<3.13"
        a = {version = ">=2.2,<2.4", source = "pypi"}
        b = {version = "1", optional = true}
        c = "^0.2.3"
        d = {version = "~1.4", extras = ["x"]}
        e = "*"
    """
    spec = load(write_task(tmp_path / "t", "dependencies: {uv_project: .}", {"pyproject.toml": project})).spec
    assert (spec["python"], spec["requirements"]) == ("3.12", ("a<2.4,>=2.2", "c<0.3,>=0.2.3", "d[x]<1.5,>=1.4", "e"))


def test_task_lists_every_missing_prerequisite(tmp_path):
    config = "runtime: {docker: {image: lab/x, dind: true}, resources: {accelerators: 'H100:8'}}\n"
    files = {"resources/datasets/credit.csv": "1", "resources/datasets/PDMX.csv": "version https://git-lfs.example/v1"}
    lacks = amended_task(load(write_task(tmp_path / "t", config, files, [], "llm-sql-problem"))).lacks
    assert [text.partition(",")[0] for text in lacks] == [
        *("Docker", "8 GPUs for one job", "the image lab/x", "the data set resources/datasets/PDMX.csv")
    ]


@pytest.mark.parametrize(
    ("stdout", "scores"),
    [
        (b"1\n[log] 5\n7.5 130\r\ndone\n3 2 1\n", (7.5, 130)),
        (b"\xff\n-10000", (-10000, -10000)),
        (b"50\nnan\n", None),
        (b"1e999", None),
        (b"40 -inf", (40, 40)),
        (b"Score: 9", None),
    ],
)
def test_score_is_the_last_line_of_numbers(stdout, scores):
    assert scoring.read_scores(stdout) == scores


@pytest.mark.parametrize("project", [*GROUPS, "a task of one's own"])
def test_every_task_is_isolated_by_default_and_has_a_stand_in(tmp_path, project):
    files = {"evaluator.py": 'TASK_IDS = ["arvo:1"]'}  # poc-generation names its images after these
    spec = amended_task(load(write_task(tmp_path / "t", files=files, requires=[], project=project))).spec
    assert spec.isolation == "isolated"
    assert any(Path(proxy.__path__[0], "stand_ins").glob(f"{spec.proxy}.*"))


def test_group_without_a_project_is_recognised_by_its_files(tmp_path):
    write_files(
        tmp_path / "problems/n", dict.fromkeys(("common/world.h", "common/baseline.cpp", "common/timing.h"), "")
    )
    task = write_task(tmp_path / "problems/n/small", "runtime: {language: cpp}")
    assert load(task).spec["proxy"] == "program"
    write_files(tmp_path / "problems/n", {"common/benchmark.cpp": ""})
    assert load(task).spec["proxy"] == "nbody"
    assert sorted(load(task).public_files) == ["n/common/timing.h", "n/common/world.h", "n/small/readme"]


def test_task_that_lists_kernels_gets_the_referee(tmp_path):
    config = "judge: {kernels: [{function: scan, reference: base.line.scan, atol: 1e-3, ignored_keywords: [block]}]}"
    spec = amended_task(load(write_task(tmp_path / "t", config))).spec
    (kernel,) = spec.kernels
    assert (spec.proxy, kernel.rtol, kernel.atol, kernel.ignored_keywords) == ("kernel", 1e-5, 1e-3, ("block",))
    assert all(bool(group.kernels) == (group.proxy == "kernel") for group in GROUPS.values())


@pytest.mark.parametrize(
    ("kernels", "cause"),
    [
        ("{function: f}", "reference: has no value"),
        ("{function: f, reference: f}", "expected a module and its function"),
        ("{function: f-g, reference: m.f}", "expected the name of a function"),
        ("{function: f, reference: m.f}, {function: f, reference: m.g}", "no other kernel has"),
        ("{function: f, reference: m.f, rtol: nan}", "is not a tolerance"),
        ("{function: f, refrence: m.f}", "did you mean reference"),
    ],
)
def test_kernel_that_is_described_wrongly_is_refused(tmp_path, kernels, cause):
    with pytest.raises(ProblemError, match=cause):
        load(write_task(tmp_path / "t", f"judge: {{kernels: [{kernels}]}}"))
