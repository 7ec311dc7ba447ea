"""What stands in for a research task's image, and the keys of the layout in FrontierCS's `2.0` folder."""

import json

import pytest
from msgspec.structs import replace

from fjudge.environments.spec import IMAGE
from fjudge.errors import ProblemError
from fjudge.kinds.registry import find_problems
from fjudge.kinds.research import importer
from fjudge.kinds.research.amendments import amended_task
from fjudge.records import Blob, Bucket
from tests.support.tasks import write_task

TRITON = "runtime: {docker: {image: 'andylizf/triton-tlx:tlx-nv-cu122', gpu: true}}\n"
ATTACHED = {IMAGE: Blob.of_bytes(Bucket.ENVIRONMENTS, b"an image")}


@pytest.fixture
def task(tmp_path):
    def load(config, requires=None, project="test", **amendment):
        folder = write_task(tmp_path / "t", config, requires=requires, project=project)
        return amended_task(replace(importer.load("research/t", folder, ()).problem, **amendment))

    return load


@pytest.mark.parametrize(
    ("image", "apt_packages", "python", "lacks"),
    [
        ("python:3.10-slim", [], "3.10", []),
        ("docker.io/library/python:3.13.1-bookworm", [], "3.13", []),
        ("python:3.12", ["git"], "3.12-build", []),
        ("gcc:13", [], "3.12-build", []),
        ("gcc:12.2", [], "3.11", []),
        ("ubuntu:24.04", ["python3", "python3-numpy"], "3.12", []),
        ("debian:bookworm-slim", ["build-essential"], "3.12-build", []),
        ("ubuntu:24.04", ["git", "cargo"], "3.12-build", ["an image with the system packages cargo"]),
        ("python:3.11", ["git"], "3.11", ["an image with the system packages git"]),
        ("ubuntu:22.04", [], "3.10", []),
        ("lab/x", ["bash", "git"], "3.11", ["the image lab/x, with the system packages git"]),
        ("gcc:15", [], "3.11", ["the image gcc:15"]),
        ("python:3.8", [], "3.11", ["the image python:3.8"]),
        ("lab/ubuntu:24.04", [], "3.11", ["the image lab/ubuntu:24.04"]),
    ],
)
def test_plain_image_has_a_stand_in_unless_it_would_lack_something(task, image, apt_packages, python, lacks):
    config = json.dumps({"runtime": {"docker": {"image": image}, "apt_packages": apt_packages}})
    assert (task(config).recipe.python, task(config).lacks) == (python, lacks)
    assert task(config, attached=ATTACHED).lacks == []


def test_gpu_tasks_share_one_environment_in_which_every_version_is_fixed(task):
    plain = task(TRITON, requires=[])
    assert plain.lacks == []
    assert {"torch", "triton", "numpy"} < {pin.split("==")[0] for pin in plain.recipe.requirements}
    assert all("==" in pin for pin in plain.recipe.requirements)
    assert task(TRITON, requires=["Torch>=2.0.0", "tqdm"]).recipe == plain.recipe
    older = task(TRITON, requires=["numpy<2"]).recipe.requirements
    assert [text for text in older if text.startswith("numpy")] == ["numpy<2"]


def test_operator_can_add_to_a_stand_in_or_replace_it(task):
    locked = task(TRITON).recipe.requirements
    assert set(task(TRITON, settings={"packages": "scipy"}).recipe.requirements) == {*locked, "scipy"}
    assert task(TRITON, settings={"packages": "torch triton"}).recipe.requirements == ("torch", "triton")
    with_image = task(TRITON, requires=["tqdm"], attached=ATTACHED)
    assert (with_image.recipe.image, with_image.recipe.requirements) == (ATTACHED[IMAGE], ("tqdm",))
    assert not with_image.spec.stand_in


@pytest.mark.parametrize(
    ("project", "named", "model"),
    [("qknorm-optimization", "L4", None), ("qknorm-optimization", "H100", "h100"), ("mine", "L4", "l4")],
)
def test_frontiercs_task_that_names_its_default_gpu_runs_on_any(task, project, named, model):
    spec = task(f"runtime: {{resources: {{accelerators: '{named}:1'}}}}\n", [], project).spec
    assert (spec.gpus, spec.gpu_model) == (1, model)


def test_both_folders_of_a_checkout_are_found(tmp_path):
    for name in ("research/problems/one", "research/problems/both", "2.0/problems/both", "2.0/problems/two"):
        write_task(tmp_path / name)
    found = {name: folder.relative_to(tmp_path).as_posix() for name, folder in find_problems(tmp_path).items()}
    assert found == {
        "research/one": "research/problems/one",
        "research/both": "research/problems/both",
        "research/2.0/both": "2.0/problems/both",
        "research/two": "2.0/problems/two",
    }


def test_size_and_kind_of_solution_are_read(task):
    config = "runtime: {language: cpp}\nenvironment: {cpus: 8, memory_mb: 512}\nsubmission: {path: /app/solution.patch}"
    spec = task(config).spec
    assert (spec.cores, spec.memory_bytes, spec.extension) == (8, 512 << 20, "patch")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("runtime: {resources: {cpus: 2}}\nenvironment: {cpus: 8}", "keep one of them"),
        ("environment: {memory_mb: 16}", "a bare number is MiB"),
        ("environment: {cpu: 16}", "did you mean cpus"),
        ("runtime: {language: go}", "expected one of python, cpp, rust, json, patch"),
        ("runtime: {judge_pip_packages: [a b]}", "not a requirement"),
        ("submission: {kind: folder}", "expected file or directory"),
        ("evaluation: {a: &a [1, 1], b: [*a, *a]}", "aliases are not supported"),
    ],
)
def test_config_that_would_be_misread_is_refused(task, config, cause):
    with pytest.raises(ProblemError, match=cause):
        task(config)


def test_task_whose_submission_is_a_folder_is_never_ready(task):
    config = "runtime: {language: rust}\nsubmission: {kind: directory, path: /app}"
    (lack,) = task(config, attached=ATTACHED, settings={"isolation": "in_process"}).lacks
    assert "folder" in lack


def test_judge_image_has_no_stand_in_and_is_not_the_solutions(task):
    config = "runtime: {docker: {image: 'ubuntu:24.04', judge_image: lab/data}, apt_packages: [python3-numpy], "
    config += "judge_apt_packages: [python3-scipy], judge_pip_packages: [answers]}"
    assert task(config).lacks == task(config, settings={"packages": "numpy"}).lacks == ["the image lab/data"]
    ready = task(config, attached=ATTACHED)
    assert (ready.lacks, ready.recipe.image, ready.solution_recipe.image) == ([], ATTACHED[IMAGE], None)
    assert [pin.partition("=")[0] for pin in ready.solution_recipe.requirements] == ["numpy"]
    assert ready.recipe.requirements == ("answers", "scipy")


def test_attached_image_gets_the_tasks_python_libraries_and_is_fetched_only_if_it_needs_no_other_packages(task):
    config = "runtime: {{docker: {{image: lab/x}}, apt_packages: [{}]}}".format
    assert task(config("python3-scipy"), attached=ATTACHED).recipe.requirements == ("scipy",)
    assert [len(task(config(packages)).downloads) for packages in ("python3-scipy", "cargo")] == [1, 0]


def test_task_lacks_the_inputs_that_it_promises_to_agents(task):
    config = "runtime: {visible_inputs: [{source: /opt/design, destination: /app/input}]}"
    hidden, public = ({"input/a": Blob.of_bytes(bucket, b"a")} for bucket in (Bucket.HIDDEN, Bucket.PUBLIC))
    assert task(config, attached=hidden).lacks == ["/opt/design from its image, attached with --public"]
    assert task(config, attached=public).lacks == []


def test_prose_under_a_key_of_the_second_layout_is_only_warned_of(tmp_path):
    folder = write_task(tmp_path / "t", "environment: Python 3.11\nevaluation: run it\nsubmission: [a file]")
    assert len(importer.load("research/t", folder, ()).warnings) == 3
