"""What the importer makes of a paper task's task.star, Dockerfile and other needs."""

import msgspec
import pytest
from msgspec.structs import replace

from fjudge.environments.spec import Recipe
from fjudge.errors import ProblemError, TransientError
from fjudge.kinds.base import SubmittedSolution
from fjudge.kinds.paper import importer, kind, plan
from fjudge.kinds.paper.jobs import PatchInput
from fjudge.kinds.paper.spec import spec_of
from fjudge.kinds.registry import find_problems
from fjudge.records import Blob, Bucket
from fjudge_gpu_eval.paper import patch_grading
from tests.support.checkouts import BASE, ONE_STAGE, write_star_task, write_toml_task
from tests.support.papers import write_task

LOCK = """# locked
--index-url https://pypi.example/simple
--extra-index-url https://wheels.example/whl/cpu

six==1.17.0 \\
    --hash=sha256:00 \\
    --hash=sha256:11
    # via tensors
tensors==2.8.0+cpu --hash=sha256:22
older==1.0 ; python_version < "3.11"
"""
STAR_IMAGE = "the image of its verifier/Dockerfile, which"
USUAL_STEPS = """# tools
RUN apt-get update \\
  # a comment inside an instruction
  && apt-get install -y --no-install-recommends build-essential git tar && rm -rf /var/lib/apt/lists/*
COPY repo /opt/frontier/task/pristine
COPY .frontier-generated/judge/config.yaml /opt/frontier/task/config.yaml
RUN chmod -R a-w /opt/frontier/task && find /opt/frontier/task -name '*.sh' -exec chmod 0555 {} +
ENV PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
"""


def load(folder):
    return importer.load(f"paper/{folder.name}", folder, ()).problem


def lacks(folder):
    return list(kind.needs(load(folder), {}).lacks)


def recipe(folder):
    (job,) = plan.step(load(folder), SubmittedSolution("hidden", {}), {}).values()
    return msgspec.json.decode(job.task, type=Recipe)


@pytest.mark.parametrize(
    ("dockerfile", "other_base"),
    [
        (BASE, None),
        ("FROM registry.example/team/frontier-verifier-base@sha256:00", None),
        ('ARG RELEASE="24.04"\nARG IMAGE=ubuntu:$RELEASE\nFROM $IMAGE', None),
        ("FROM ${VERIFIER_BASE}\nARG VERIFIER_BASE=rust", None),
        ("FROM rust AS unused\nFROM ubuntu:24.04", None),
        ("FROM registry.example/acme/base:cuda12@sha256:00", "registry.example/acme/base:cuda12"),
        ("ARG VERIFIER_BASE=nvidia/cuda:12.8.0\nFROM ${VERIFIER_BASE}", "nvidia/cuda:12.8.0"),
        ("ARG A=1 VERIFIER_BASE=rust\nFROM $VERIFIER_BASE", "rust"),
        ("ARG IMAGE\nFROM $IMAGE", "$IMAGE"),
    ],
)
def test_pinned_system_replaces_only_the_standard_base_images(tmp_path, dockerfile, other_base):
    image = f"the image of its docker/verifier.Dockerfile, which starts from {other_base}"
    assert lacks(write_toml_task(tmp_path, dockerfile)) == ([image] if other_base else [])


def test_task_with_only_the_usual_steps_stores_nothing_about_them(tmp_path):
    problem = load(write_toml_task(tmp_path, ONE_STAGE + USUAL_STEPS))
    assert "verifier" not in problem.spec and not problem.spec["needs_image"]


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("RUN apt-get install -y git verilator g++-12", "installs verilator, g++-12"),
        ("RUN rm a; curl -O https://a.example/b", "runs `curl -O https://a.example/b`"),
        ("RUN make -C /opt/frontier/task", "runs `make -C /opt/frontier/task`"),
        ("RUN echo a | sh", "runs `echo a | sh`"),
        ("RUN echo $(date) > /opt/frontier/a", "runs `echo $(date) > /opt/frontier/a`"),
        ("RUN python3 -m venv /opt/frontier/v", "runs `python3 -m venv /opt/frontier/v`"),
        ("RUN ln -s gcc /usr/bin/cc", "runs `ln -s gcc /usr/bin/cc`"),
        ("RUN mkdir /data", "runs `mkdir /data`"),
        ("COPY judge /data", "puts files in /data"),
        ("COPY --from=traces@sha256:00 /a /opt/frontier/a", "copies from the image traces"),
        ("COPY ../../../shared /opt/frontier/a", "reads ../../../shared, which is not in the task's folder"),
        ("FROM rust AS built\nFROM 0\nCOPY --from=built /a /opt/frontier/a", "copies from the image rust"),
        ("RUN --mount=from=a,target=/a cat /a", "runs `cat /a` with a mount from outside the task"),
        ("RUN --mount=source=get.py,target=/a python3 /a", "runs `python3 /a` with a mount from outside the task"),
        ("COPY absent /opt/frontier/a", "reads absent, which is not in the task's folder"),
        ("ADD https://a.example/b /opt/frontier/b", "has `ADD https://a.example/b /opt/frontier/b`"),
        ("COPY --exclude=final judge /opt/frontier/task", "has `COPY --exclude`"),
        ("COPY --parents judge/evaluator.py /opt/frontier/", "has `COPY --parents`"),
        ("COPY --chmod=u=g judge /opt/frontier/task", "has `COPY --chmod=u=g`"),
        ("COPY --from=task-tools /a /opt/frontier/task/a", "copies from the image task-tools"),
        ("RUN --security=insecure true", "has `RUN --security`"),
        ('RUN [ "rm", "a" ]', 'has `RUN [ "rm", "a" ]`'),
        ("RUN rm /opt/frontier/task/a &", "runs `rm /opt/frontier/task/a &`"),
        ("RUN test -e a && pip install six; true", "runs `pip install six` on a condition"),
        ("RUN rm -rf /var/cache/a /usr/bin/gcc", "runs `rm -rf /usr/bin/gcc`"),
        ("RUN rm -rf /var/cache/../../usr", "runs `rm -rf /var/cache/../../usr`"),
        ("RUN sed -i s/1/2/ /opt/frontier/task/config.yaml", "runs `sed -i s/1/2/ /opt/frontier/task/config.yaml`"),
        ("RUN echo 1 > /opt/frontier/datasets/eval.json", "runs `echo 1 > /opt/frontier/datasets/eval.json`"),
        ("COPY judge/evaluator.py /opt/frontier/datasets/", "not just one of the task's files for each suite"),
        ("ENV A=${B:+1}", "uses `${B:+1}`"),
        ('ARG A="${B%.*}"', "uses `${B%.*}`"),
        ("WORKDIR ${A:-${B}}", "uses `${A:-${B}`"),
        ("ENV A=1\nARG A=2", "sets A with ENV and then with ARG"),
        ("ENV PIP_INDEX_URL=https://a.example\nRUN pip install a", "it uses the package index https://a.example"),
        ("RUN pip install -e .", "it has the option -e"),
        ("RUN pip install tensors==2.6.0+cu124", "tensors==2.6.0+cu124 is a special build"),
        ("RUN pip install -i https://a.example/simple a", "it uses the package index https://a.example/simple"),
        ("RUN pip install /tmp/a-1-py3-none-any.whl", "it installs the file /tmp/a-1-py3-none-any.whl"),
        ("RUN pip install -r /etc/passwd", "/etc/passwd is not one of the task's files"),
    ],
)
def test_step_that_cannot_be_repeated_makes_the_task_lack_its_image(tmp_path, step, reason):
    (lacked,) = lacks(write_toml_task(tmp_path, ONE_STAGE + step))
    assert lacked.startswith("the image of its docker/verifier.Dockerfile, which ") and lacked.endswith(reason)


def test_pins_and_apt_names_become_a_recipe(tmp_path):
    steps = "RUN apt-get install -y cmake python3-yaml python3-numpy && pip3 install --no-cache-dir 'NumPy>=2' \\\n"
    steps += " https://wheels.example/cpu/tensors-2.8.0%2Bcpu-cp312-cp312-manylinux_2_28_x86_64.whl"
    steps += " https://wheels.example/tool-1.0-py3-none-any.whl"
    built = recipe(write_toml_task(tmp_path, ONE_STAGE + steps))
    tool = "tool @ https://wheels.example/tool-1.0-py3-none-any.whl"
    assert built.requirements == ("NumPy>=2", "pyyaml==6.0.1", "tensors==2.8.0", tool, "zstandard")
    assert built.python == "3.12-libraries"


@pytest.mark.parametrize(
    "steps",
    [
        "COPY verifier/lock.txt /tmp/a.txt\nRUN pip install --timeout 9 --no-deps -r /tmp/a.txt && rm /tmp/a.txt",
        "RUN --mount=type=bind,source=verifier/lock.txt,target=/a python3 -m pip install --no-deps --requirement=/a",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_lock_is_installed_without_dependencies_except_for_a_replaced_cpu_build(tmp_path, steps, newline):
    files = {"verifier/lock.txt": LOCK.replace("\n", newline)}
    built = recipe(write_star_task(tmp_path, (ONE_STAGE + steps).replace("\n", newline), files))
    assert (built.python, built.requirements) == ("3.12-build", ("tensors==2.8.0", "zstandard"))
    assert built.without_dependencies == ('older==1.0; python_version < "3.11"', "six==1.17.0")
    assert built.overrides == (*built.without_dependencies, "triton; sys_platform == 'none'")


def test_task_with_checks_gets_its_dockerfiles_packages_but_not_its_steps(tmp_path):
    folder = write_task(tmp_path / "t", files={"docker/verifier.Dockerfile": ONE_STAGE + "RUN pip install six"})
    assert (lacks(folder), recipe(folder).requirements) == ([], ("six",))
    write_task(folder, files={"docker/verifier.Dockerfile": ONE_STAGE + "RUN rm /opt/frontier/task/a"})
    assert lacks(folder)[0].endswith("changes the files of a task that has no evaluator of its own")


@pytest.mark.parametrize("dockerfile", [ONE_STAGE, "FROM ubuntu:24.04\n"])
@pytest.mark.parametrize(
    "step",
    [
        "RUN apt-get update && apt-get install -y git && rm -rf /var/lib/apt/lists/* /tmp/*",
        "RUN set -eux; apt-get install -y git; rm -rf /tmp/* /usr/share/doc /var/log/*",
        "RUN chmod 0555 /frontier /opt/frontier && chmod -R a+rX,a-w /opt/frontier/task",
    ],
)
def test_tidying_up_is_no_step(tmp_path, dockerfile, step):
    problem = load(write_toml_task(tmp_path, dockerfile + step))
    assert "verifier" not in problem.spec and not problem.spec["needs_image"]


def test_judge_folder_is_in_place_for_the_steps_of_a_dockerfile_that_never_copies_it(tmp_path):
    needs = spec_of(load(write_toml_task(tmp_path, "FROM ubuntu:24.04\nRUN mkdir /opt/frontier/cache"))).needs
    assert needs.stages[0].steps[0].files_read == ["judge"] and not needs.image_has_task


@pytest.mark.parametrize(
    ("step", "mode", "is_repeated"),
    [
        ("RUN chmod +x /opt/frontier/task/run.sh", 0o644, True),
        ("RUN chmod +x /opt/frontier/task/run.sh", 0o755, False),
        ("WORKDIR /opt/frontier\nRUN chmod 0555 task/*.sh", 0o644, True),
        ("RUN chmod -R 0444 /opt/frontier", 0o755, True),
        ("RUN chmod 0555 /opt/frontier/*", 0o644, False),
        ("RUN find /opt/frontier -type f -name '*.sh' -exec chmod 0555 {} +", 0o644, True),
        ("RUN find /opt/frontier -type d -exec chmod 0555 {} \\;", 0o644, False),
        ("COPY --chmod=0555 judge /opt/frontier/task", 0o644, True),
        ("COPY --chmod=755 repo /opt/frontier/task/pristine", 0o644, True),
        ("COPY --chmod=a=r judge /opt/frontier/task", 0o755, True),
        ("COPY --chmod=a+rX,a-w judge /opt/frontier/task", 0o755, False),
    ],
)
def test_change_of_mode_is_repeated_if_it_changes_an_execute_bit(tmp_path, step, mode, is_repeated):
    folder = write_toml_task(tmp_path, ONE_STAGE + step, {"judge/run.sh": ""})
    (folder / "judge/run.sh").chmod(mode)
    assert (bool(spec_of(load(folder)).needs.stages), lacks(folder)) == (is_repeated, [])


@pytest.mark.parametrize(
    ("steps", "value"),
    [
        ("ARG GLOBAL\nENV V=$GLOBAL", "7"),
        ("ENV V=a$GLOBAL", "a"),
        ("ARG INHERITED\nENV V=${INHERITED}", "3"),
        ("ENV V=${R:-5}${INHERITED:-5}", "53"),
        ("""ENV V='$INHERITED'\\$A"$INHERITED 'b'" """, "$INHERITED$A3 'b'"),
        ("ENV V two  $INHERITED", "two  3"),
        ("ARG TARGETARCH\nENV V=$TARGETARCH", "amd64"),
    ],
)
def test_variables_expand_as_in_buildkit(tmp_path, steps, value):
    dockerfile = f"ARG GLOBAL=7\nFROM ubuntu:${{R:-24.04}} AS first\nARG INHERITED=3\nFROM first\n{steps}"
    spec = spec_of(load(write_toml_task(tmp_path, dockerfile)))
    assert (spec.needs.image_variables["hidden"], spec.needs_image) == ({"V": value}, False)


@pytest.mark.parametrize("option", ["--index-url", "--no-deps --extra-index-url"])
def test_torch_from_the_index_of_cpu_builds_is_a_cpu_build(tmp_path, option):
    built = recipe(write_toml_task(tmp_path, f"{BASE}RUN pip install torch==2.7.1 {option} https://a.example/whl/cpu"))
    assert (built.requirements, built.overrides) == (("torch==2.7.1", "zstandard"), ("triton; sys_platform == 'none'",))


def test_gpu_task_does_not_go_without_the_packages_of_its_only_dockerfile(tmp_path):
    (lacked,) = lacks(write_toml_task(tmp_path, ONE_STAGE + "RUN pip install six", tables="[gpu.verifier]"))
    assert lacked.endswith("verifier-gpu.Dockerfile, which is missing, though the task has docker/verifier.Dockerfile")


@pytest.mark.parametrize(
    ("step", "paths", "expected", "is_ready"),
    [
        ("COPY datasets /opt/frontier/datasets", None, {}, True),
        ("COPY data/b /opt/frontier/datasets/eval.json", None, {"hidden": "data/b"}, True),
        ("COPY data/* /opt/frontier/datasets/", ("a", "b"), {"development": "data/a", "hidden": "data/b"}, True),
        ("", ("train.json", "train.json"), {"hidden": "datasets/train.json"}, True),
        ("", ("train.json", "absent"), {"hidden": "/opt/frontier/datasets/absent"}, False),
    ],
)
def test_each_suite_gets_the_data_set_that_the_task_names(tmp_path, step, paths, expected, is_ready):
    files = dict.fromkeys(("datasets/train.json", "datasets/eval.json", "data/a", "data/b"), "{}")
    named = {mode: f"/opt/frontier/datasets/{name}" for mode, name in zip(("train", "eval"), paths or (), strict=False)}
    problem = load(write_star_task(tmp_path, ONE_STAGE + step, files, datasets=repr(named or None)))
    assert (spec_of(problem).needs.datasets, not kind.needs(problem, {}).lacks) == (expected, is_ready)
    assert not is_ready or set(expected.values()) <= set(problem.files)


@pytest.mark.parametrize(
    ("patterns", "is_left_out"),
    [("**/seeds", True), ("\ufeff**eds\r\n", True), ("*\n!judge", False), ("# judge\n\nseeds\n**/build/", False)],
)
def test_file_that_docker_would_leave_out_makes_the_task_lack_its_image(tmp_path, patterns, is_left_out):
    lacked = lacks(write_star_task(tmp_path, files={".dockerignore": patterns, "judge/seeds": "1"}))
    assert lacked == [f"{STAR_IMAGE} has a .dockerignore that leaves out judge/seeds"] * is_left_out


def with_images(tmp_path, base, train_step, attached):
    dockerfile = f"FROM {base} AS eval\nCOPY judge /opt/frontier/task\nFROM eval AS train\n{train_step}"
    images = {name: Blob.of_bytes(Bucket.ENVIRONMENTS, content) for name, content in attached.items()}
    return replace(load(write_star_task(tmp_path, dockerfile, {"a": ""}, mode_stages="True")), attached=images)


@pytest.mark.parametrize(
    ("base", "attached", "targets"),
    [
        ("rust", [], ["eval", "train"]),
        ("rust", [":image"], ["train"]),
        ("rust", [":image:train"], ["eval"]),
        ("verifier-base", [], []),
        ("verifier-base", [":image"], ["train"]),
    ],
)
def test_task_whose_train_stage_differs_needs_both_images_or_neither(tmp_path, base, attached, targets):
    problem = with_images(tmp_path, base, "RUN rm /opt/frontier/task/final", dict.fromkeys(attached, b"a"))
    lacked = kind.needs(problem, {}).lacks
    assert all(f"--target {target}" in text for target, text in zip(targets, lacked, strict=True))


@pytest.mark.parametrize(
    ("train_step", "train_image"),
    [
        ("RUN rm a", ":image:train"),
        ("USER a", ":image"),
        ("COPY a /opt/frontier/datasets/train.json", ":image"),
        ("COPY --from=data a /opt/frontier/datasets/train.json", ":image:train"),
    ],
)
def test_each_suite_is_judged_on_its_own_image(tmp_path, train_step, train_image):
    problem = with_images(tmp_path, "rust", train_step, {train_image: b"train", ":image": b"eval"})
    assert plan.prepare(problem) == {}
    for suite, name in (("development", train_image), ("hidden", ":image")):
        (job,) = plan.step(problem, SubmittedSolution(suite, {}), {}).values()
        assert msgspec.json.decode(job.task, type=Recipe).image == problem.attached[name]


@pytest.mark.parametrize(
    ("train_step", "cause"), [("RUN rm a", "are the same"), ("", "no use for an image named train")]
)
def test_train_image_that_is_the_final_one_or_is_not_needed_is_refused(tmp_path, train_step, cause):
    with pytest.raises(ProblemError, match=cause):
        plan.prepare(with_images(tmp_path, "rust", train_step, {":image": b"a", ":image:train": b"a"}))


def test_checkout_in_either_layout_holds_only_paper_tasks(tmp_path):
    for write in (write_star_task, write_toml_task):
        root = tmp_path / write.__name__
        folder = write(root)
        for path in (root, root / "tasks", folder):
            assert find_problems(path) == {f"paper/{folder.name}": folder}


def test_star_task_takes_its_limits_from_both_of_its_files(tmp_path):
    dockerfile = "FROM verifier-base AS train\nCOPY judge train/ /opt/frontier/task/\nFROM verifier-base AS eval\n"
    dockerfile += "COPY judge /opt/frontier/task"
    folder = write_star_task(
        tmp_path,
        dockerfile,
        {"verifier/train/seeds": "1", "verifier/unused": ""},
        judge='BIG | {"cpu_millis": 2 * BIG["cpu_millis"], "gpu": CARD}',
        verifier_base='ubuntu_verifier("git " + "cmake")',
        mode_stages="True",
        final_timeout_seconds="300",
        visible_metrics='{"swaps": "How\\n  many."}',
        agent_lease='{"machine": BIG}',
    )
    problem = load(folder)
    spec, needs = spec_of(problem), kind.needs(problem, {})
    assert problem.limits == {
        "time_ms": 300_000,
        "memory_bytes": 2 << 30,
        "cores": 16,
        "run_s": 3600,
        "train_calls": 7,
        "gpu": True,
    }
    assert (spec.scope.max_bytes, spec.scope.max_patch_bytes, spec.feedback) == (20480, 2000, {"swaps": "How many."})
    assert (needs.lacks, needs.queues, recipe(folder).python) == ([], ["eval.gpu.l4"], "3.12-libraries")
    assert "lends its agent a GPU" in needs.caveat
    assert [name for name in problem.files if name.startswith("verifier/")] == ["verifier/train/seeds"]
    assert [name for name, blob in problem.files.items() if blob.bucket != Bucket.HIDDEN] == ["repo/README.md"]

    def wall_s(suite, train_s=None):
        return PatchInput(spec=spec, files={}, patch=None, suite=suite, environment=None, train_s=train_s).wall_s

    assert [wall_s("development"), wall_s("development", 50), wall_s("hidden")] == [120, 50, 300]


@pytest.mark.parametrize(
    ("arguments", "lacked"),
    [
        ({"judge_leases": '{"a": computed()}'}, ["FrontierCS 2's test sandboxes"]),
        ({"judge_model_routes": "[ROUTE]", "judge_env": "[x for x in Y]"}, ["a hosted model for the task to call"]),
        ({"judge": 'BIG | {"gpu": CARD | {"count": 4}}'}, ["4 GPUs for one evaluation"]),
        ({"judge_disks": "2"}, ["support for the argument judge_disks of its task.star"]),
        ({"verifier_image": "mine"}, [f"{STAR_IMAGE} is built by the verifier_image of its task.star"]),
        ({"contexts": '{"verifier-base": "b"}'}, [f"{STAR_IMAGE} gets verifier-base from its task.star"]),
        ({"verifier_image": "ubuntu_verifier_image", "contexts": '{"unused": "b"}'}, []),
        ({"dockerfile": BASE}, [f"{STAR_IMAGE} copies no evaluator to /opt/frontier/task"]),
        ({"judge_leases": "{}", "visible_metrics": "{x: x for x in Y}"}, []),
    ],
)
def test_star_task_lacks_the_services_that_the_judge_does_not_have(tmp_path, arguments, lacked):
    assert lacks(write_star_task(tmp_path, **arguments)) == lacked


@pytest.mark.parametrize(
    ("tables", "lacked", "queues"),
    [
        ('[[additional_keys]]\nname = "final"', ["a hosted model for the task to call"], []),
        ('[gpu.verifier]\n[test_sandboxes.a]\naccess = "command"', ["FrontierCS 2's test sandboxes"], []),
        ("[gpu.verifier]\nmax_gpu_instances = 4", ["4 GPUs for one evaluation"], []),
        ('[gpu.agent]\nallowed_types = ["H100"]', [], []),
        ('[gpu.verifier]\n[accelerator]\nallowed_types = ["A100-80GB"]', [], ["eval.gpu.a100-80gb"]),
    ],
)
def test_toml_task_lacks_services_or_asks_for_a_gpu(tmp_path, tables, lacked, queues):
    needs = kind.needs(load(write_toml_task(tmp_path, dockerfile=None, tables=tables)), {})
    assert (list(needs.lacks), needs.queues) == (lacked, queues)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_calls": "MANY"}, "task.star:6: cannot work out MANY: MANY is not defined"),
        ({"train_calls": "[1] * 9"}, "unsupported operands: list and int"),
        ({"train_calls": "open('x').read()"}, "only constants, lists, dictionaries and arithmetic"),
        ({"train_calls": "-"}, "task.star: invalid syntax"),
        ({"train_calls": '"7"'}, r"Expected `int`, got `str` - at `\$.train_calls`"),
        ({"judge": 'BIG | {"gpus": CARD}'}, "unknown field `gpus`"),
        ({"judge_env": '["NAME"]'}, "judge_env: Expected `str` matching"),
        ({"verifier_base": "other()"}, "verifier_base must be ubuntu_verifier"),
        ({"files": {"task.star": "A = 1"}}, "it must call fcs_task once"),
        ({"files": {"generated/judge/config.yaml": None}}, "config.yaml: No such file"),
        ({"dockerfile": None}, "Dockerfile: missing"),
        ({"dockerfile": "RUN true"}, "Dockerfile: 'RUN' comes before the first FROM"),
        ({"dockerfile": BASE + "RUN echo 'a"}, "Dockerfile: No closing quotation"),
        ({"dockerfile": BASE + "ENV A='a"}, "Dockerfile: No closing quotation"),
        ({"dockerfile": BASE + "ENV A=a\n" + "ENV A=$A$A\n" * 25}, "variables have more than 32768 characters"),
        ({"dockerfile": "ARG A=a\n" + "ARG A=$A$A\n" * 25 + BASE}, "variables have more than 32768 characters"),
        ({"dockerfile": ONE_STAGE + f"ENV A={'a' * 30000}\n" + "RUN touch a\n" * 40}, "take more than 1 MiB"),
        ({"dockerfile": BASE + "USER a\n" * 1000}, "more than 1000 instructions"),
        ({"datasets": '{"train": "/a"}'}, "missing required field `eval`"),
        ({"mode_stages": "True"}, "Dockerfile: it has no stage named train"),
    ],
)
def test_invalid_star_task_is_refused_with_the_cause(tmp_path, options, message):
    with pytest.raises(ProblemError, match=message):
        load(write_star_task(tmp_path, **options))


@pytest.mark.parametrize(
    ("machine", "cause"),
    [('{"cpu_features": ["sse2", "no_such_flag"]}', "a processor with no_such_flag,"), ('{"gpu": CARD}', "has no GPU")],
)
async def test_worker_without_the_tasks_hardware_gives_no_score(tmp_path, machine, cause):
    spec = spec_of(load(write_star_task(tmp_path, judge=f"BIG | {machine}")))
    with pytest.raises(TransientError, match=cause):
        await patch_grading.grade(PatchInput(spec=spec, files={}, patch=None, suite="hidden", environment=None), None)
