"""Environments are built once, from the operator's index or image, and then locked."""

import gzip
import hashlib
import io
import json
import ssl
import tarfile

import msgspec
import pytest
import trustme
from backports import zstd

from fjudge.environments.jobs import EnvironmentResult, build_job
from fjudge.environments.spec import Recipe
from fjudge.programs import runtime, toolchain
from fjudge.worker.executor import JobExecutor
from fjudge.worker.settings import ExecutorSettings
from fjudge_compiler.handlers import HANDLERS
from tests.support.episodes import Player
from tests.support.index import Index
from tests.support.stack import clean_env, eventually, free_port, log_events
from tests.support.tasks import LOAD, solving, write_task

pytestmark = pytest.mark.usefixtures("networking")


def builds(stack):
    return sum(
        line.get("action") == "environment.build" and "attempt" in line for line in log_events(stack.log("compiler"))
    )


def test_environment_is_built_once_for_equal_tasks_and_stays_locked(stack, index, new_task, judge):
    below = index.publish()
    above = index.publish(requires=[below])
    source = solving(f"import {above}, {below}; return float({below}.VERSION)")
    eventually(lambda: all(problem.status != "preparing" for problem in stack.admin.problems()))  # the examples' builds
    before, task = builds(stack), new_task(requires=[above])
    eventually(lambda: stack.admin.problem(task).status == "ready")  # with no submission
    index.publish(name=below, version="2.0")
    stack.admin.collect_garbage()
    results = [judge(each, source) for each in (task, new_task(requires=[f" {above} "]))]
    assert [result.score for result in results] == [1, 1]
    assert f"{below}==1.0" in results[0].environment["packages"]
    assert builds(stack) == before + 1

    assert stack.cli("problems", "set", task, "revision=2").returncode == 0
    assert judge(task, source).score == 2


def test_damaged_environment_is_unpacked_again(stack, index, new_task, judge):
    name = index.publish()
    task, source = new_task(requires=[name]), solving(f"import {name}; return float({name}.VERSION)")
    assert judge(task, source).score == 1
    (module,) = stack.data.glob(f"work/gpu-eval-*/cache/*.tree/content/lib/*/site-packages/{name}.py")
    module.write_text("VERSION = '99'\n")
    assert judge(task, source).score == 1


def test_environment_that_does_not_build_is_an_error_until_it_is_imported_again(stack, index, judge, tmp_path):
    name = f"late{tmp_path.name.replace('_', '')}"
    task = stack.load(folder := write_task(tmp_path / name, requires=[name]))
    result = judge(task, solving("return 5"))
    assert (result.state, result.problem_fault, stack.admin.problem(task).status) == ("error", True, "broken")
    assert name in result.detail
    index.publish(name=name)
    assert judge(stack.load(folder), solving("return 5")).score == 5


async def test_wheel_that_fills_the_build_folder_is_not_blamed_on_the_index(index, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    large = index.publish("#" * (8 << 20))
    recipe = Recipe(python="3.11", runtime=runtime.identity("3.11"), requirements=(large,), max_bytes=2 << 20)
    executor = JobExecutor.create(ExecutorSettings.read(), HANDLERS, tmp_path)
    result, _ = await executor.perform(build_job(recipe, locked=False), files=None)
    built = msgspec.json.decode(result, type=EnvironmentResult)
    assert built.environment is None
    assert built.log.endswith("the build exceeded the size limit of 2 MiB")


def test_set_up_script_can_install_its_dependencies_again_with_no_network(index, new_task, judge):
    name = index.publish()
    files = {
        "set_up_env.sh": "set -e; uv venv /work/.venv; VIRTUAL_ENV=/work/.venv uv --project resources sync --active",
        "evaluate.sh": "/work/.venv/bin/python evaluator.py",
    }
    assert judge(new_task(files=files, requires=[name]), solving(f"import {name}; return 8")).score == 8


def test_library_downloads_happen_at_build_time_or_the_result_is_an_error(stack, index, new_task, judge):
    fetching = """
import os, urllib.request
path = os.path.expanduser("~/.cache-of-{0}")
if not os.path.exists(path):
    content = urllib.request.urlopen("{1}/{0}").read()
    open(path, "wb").write(content)
WEIGHT = int(open(path).read())
"""
    (index.folder / "weights").write_text("33")
    good, bad = (index.publish(fetching.format(name, index.url)) for name in ("weights", "gone"))
    greedy = index.publish(f"import urllib.request; urllib.request.urlopen('{index.url}/weights')")
    task = new_task(f"judge:\n  warm_up: [{good}, {bad}, {greedy}]\n", requires=[good, bad, greedy])
    assert judge(task, solving(f"import {good}; return {good}.WEIGHT")).score == 33
    for module in (bad, greedy):
        result = judge(task, solving(f"try: import {module}\nexcept BaseException: return 0"))
        assert (result.state, result.score) == ("error", None)
        assert module in result.message and module in stack.admin.problem(task).message


@pytest.mark.long
def test_build_follows_pips_settings_and_reports_an_unreachable_index(stack, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    (tmp_path / "index").mkdir()
    (tmp_path / "s.py").write_text(solving("return 4"))
    with Index(tmp_path / "index", tls) as index:
        task = write_task(tmp_path / "task", requires=[index.publish()])

        def judged(url, more=""):
            (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {url.replace('//', '//me:hunter2@')}\n{more}")
            env = {k: v for k, v in clean_env().items() if not k.startswith(("PIP_", "UV_"))}
            return stack.cli(
                "judge", task, tmp_path / "s.py", env=env | {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf")}
            )

        for refused in (judged(index.url), judged(f"https://localhost:{free_port()}")):
            assert "the package index cannot be reached" in refused.stderr
            assert "hunter2" not in refused.stderr
        assert "score 4" in judged(index.url, f"cert = {tmp_path / 'ca.pem'}").stdout


def add_member(tar, name, content=b"", link=None):
    member = tarfile.TarInfo(name)
    member.size, member.linkname = len(content), link or ""
    member.type = tarfile.SYMTYPE if link else tarfile.REGTYPE
    tar.addfile(member, io.BytesIO(content))


def write_image(path, preinstalled, files=None):
    """Write an OCI archive of two layers, made of the pinned Python and C library."""
    unneeded = ("/uv", "/include", "/share", "/conda-meta", "/test", "/tcl", "/tk", ".a")
    base, top = io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=base, mode="w") as tar:
        tar.add(runtime.prefix("3.11"), "usr", filter=lambda m: None if m.name.endswith(unneeded) else m)
        tar.add(toolchain.prefix() / toolchain.SYSROOT / "lib64", "lib64")
        add_member(tar, "bin", link="/usr/bin")
        add_member(tar, "opt/old")
        add_member(tar, "srv/answer", b"40")
    with tarfile.open(fileobj=top, mode="w") as tar:
        site = "usr/lib/python3.11/site-packages"
        add_member(tar, "opt/.wh.old")
        for name, text in (files or {}).items():
            add_member(tar, name, text.encode())
        add_member(tar, f"{site}/{preinstalled}.py", b"VERSION = '0.5'")
        add_member(
            tar,
            f"{site}/{preinstalled}-0.5.dist-info/METADATA",
            f"Metadata-Version: 2.1\nName: {preinstalled}\nVersion: 0.5".encode(),
        )
    with tarfile.open(path, "w") as tar:

        def blob(content):
            add_member(tar, f"blobs/sha256/{hashlib.sha256(content).hexdigest()}", content)
            return {"digest": f"sha256:{hashlib.sha256(content).hexdigest()}", "size": len(content)}

        config = {"os": "linux", "architecture": "amd64", "config": {"Env": ["PATH=/usr/bin", "BONUS=60"]}}
        in_parts = gzip.compress(top.getvalue()[:512]) + gzip.compress(top.getvalue()[512:])
        layers = [blob(zstd.compress(base.getvalue(), -5)), blob(in_parts)]
        manifest = {"schemaVersion": 2, "config": blob(json.dumps(config).encode()), "layers": layers}
        add_member(tar, "index.json", json.dumps({"manifests": [blob(json.dumps(manifest).encode())]}).encode())


@pytest.mark.long
def test_image_is_used_unchanged_with_only_the_missing_packages_added(stack, index, new_task, judge, tmp_path):
    has, lacks = index.publish(), index.publish()
    task = new_task("runtime:\n  docker: {image: lab/kernels:7}\n", requires=[has, lacks])
    source = solving(f"""
        import os, {has}, {lacks}
        assert os.listdir("/opt") == [] and not os.access("/opt", os.W_OK)
        return int(os.environ["BONUS"]) + float({has}.VERSION) + float({lacks}.VERSION)
    """)
    assert stack.admin.problem(task).lacks == ["the image lab/kernels:7"]
    assert judge(task, source).state == "error"
    (tmp_path / "image.tar").write_text("no archive")
    assert "not an image archive" in stack.cli("problems", "attach", task, "--image", tmp_path / "image.tar").stderr

    write_image(tmp_path / "image.tar", has)
    assert stack.cli("problems", "attach", task, "--image", tmp_path / "image.tar").returncode == 0
    result = judge(task, source)
    assert result.score == 61.5, result
    assert result.environment["image"] == hashlib.sha256((tmp_path / "image.tar").read_bytes()).hexdigest()


@pytest.mark.long
def test_judge_image_is_hidden_from_the_solution_and_from_a_workspace(stack, agent, index, new_task, judge, tmp_path):
    evaluator = f"{LOAD}import solution\nprint(int(open('/srv/answer').read()) + solution.solve())"
    task = new_task("runtime: {docker: {image: 'ubuntu:24.04', judge_image: lab/data}}", {"evaluator.py": evaluator})
    write_image(tmp_path / "image.tar", index.publish())
    assert stack.cli("problems", "attach", task, "--image", tmp_path / "image.tar").returncode == 0
    result = judge(task, solving("import os; return 1 + os.path.exists('/srv') + ('BONUS' in os.environ)"))
    assert result.score == 41, result
    assert "absent" in Player(agent, task).bash("test -e /srv || echo absent")
