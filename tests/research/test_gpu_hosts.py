"""A worker picks the right GPUs on shared, broken or unusual hosts. These tests use a fake driver."""

import json
import subprocess
import sys

import pytest
import yaml

from fjudge.gpus import discovery
from fjudge.gpus.settings import GpuSettings
from tests.support.problems import ROOT
from tests.support.stack import FJUDGE, clean_env, eventually
from tests.support.tasks import solving, write_task

pytestmark = pytest.mark.skipif(bool(discovery.find(GpuSettings.read())), reason="this host has a real driver")
SURVEY = """
from fjudge.gpus.discovery import survey
from fjudge.gpus.settings import GpuSettings
s = survey(GpuSettings.read())
print([int(g.uuid[-1]) for g in s.gpus], *s.faults)
"""


def run(*command, **env):
    inherited = {name: value for name, value in clean_env().items() if name != "CUDA_VISIBLE_DEVICES"}
    done = subprocess.run(command, env=inherited | env, capture_output=True, text=True)
    return (done.stdout + done.stderr).strip()


def survey(driver, **env):
    """Survey three fake GPUs. Return the NVML indexes of the selected ones, followed by any faults, as text."""
    return run(sys.executable, "-c", SURVEY, LD_LIBRARY_PATH=str(driver), FAKE_GPUS="3", **env)


@pytest.mark.parametrize(
    ("env", "taken"),
    [
        ({}, "[0, 1, 2]"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "[]"),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, "[]"),
        ({"CUDA_VISIBLE_DEVICES": "0"}, "[2]"),  # the fake CUDA numbers the GPUs in reverse
        ({"CUDA_VISIBLE_DEVICES": "", "FJUDGE_GPUS": "1"}, "[1]"),
        ({"FAKE_NO_MINOR": "1"}, "[0, 2] NVML cannot describe GPU 1: Not Supported"),
        ({"FAKE_NO_MINOR": "1", "FJUDGE_GPUS": "2"}, "[2]"),
    ],
    ids=str,
)
def test_only_assigned_and_usable_gpus_are_selected(driver, env, taken):
    assert survey(driver, **env) == taken


def test_gpu_that_was_asked_for_and_cannot_be_described_is_an_error(driver):
    last_line = survey(driver, FAKE_NO_MINOR="1", FJUDGE_GPUS="1").splitlines()[-1]
    assert "HostError: FJUDGE_GPUS" in last_line and "Not Supported" in last_line


def test_worker_under_wsl_warns_and_takes_cpu_tasks(stack, driver):
    with stack.extra("gpu-eval", LD_LIBRARY_PATH=str(driver), FAKE_NO_MINOR="0") as worker:
        eventually(lambda: "worker started" in worker.log() or worker.process.poll())
        assert "worker started" in worker.log() and "Not Supported" in worker.log()


def doctor_gpu_finding(driver, **env):
    findings = json.loads(run(*FJUDGE, "doctor", "--json", LD_LIBRARY_PATH=str(driver), **env))
    (found,) = [each for each in findings if each["status"] == "limited" and "GPU" in each["what"]]
    return found


def test_doctor_says_why_a_gpu_is_left_out(driver):
    assert "Not Supported" in doctor_gpu_finding(driver, FAKE_NO_MINOR="0")["why"]


def test_doctor_names_a_missing_device_node_and_the_command_that_creates_it(driver, node):
    (uvm := node.with_name("nvidia-uvm")).unlink()
    found = doctor_gpu_finding(driver, FJUDGE_GPU_NODES=str(node.parent))
    assert str(uvm) in found["why"] and "nvidia-modprobe -u -c0" in found["remedy"]
    unit = (ROOT / "deploy/systemd/fjudge-worker@gpu-eval.service.d/instance.conf").read_text()
    assert "ExecStartPre=-+nvidia-modprobe -u -c0" in unit.splitlines()


def test_doctor_tests_that_two_jails_can_share_gpu_memory(driver, node):
    def finding():
        env = {"LD_LIBRARY_PATH": str(driver), "FJUDGE_GPU_NODES": str(node.parent)}
        return json.loads(run(*FJUDGE, "doctor", "--json", **env))[-1]

    assert finding()["what"].startswith("two jails can share GPU memory")
    node.write_text("okno")
    refused = finding()
    assert refused["status"] == "limited" and "isolation=in_process" in refused["remedy"]
    assert refused["why"].endswith(": cuMemImportFromShareableHandle gave CUDA error 801")


def test_gpu_on_which_the_referee_fails_its_proof_gives_no_score(driver, node, tmp_path, networking):
    config = "runtime: {requires_gpu: true}\njudge: {kernels: [{function: solve, reference: torch.add}]}\n"
    task = write_task(tmp_path / "task", config)  # its environment has no PyTorch
    (solution := tmp_path / "solution.py").write_text(solving("return 12"))
    env = {"LD_LIBRARY_PATH": str(driver), "FJUDGE_GPU_NODES": str(node.parent)}
    said = " ".join(run(*FJUDGE, "judge", task, solution, **env).split())
    assert "failed its proof on NVIDIA L4" in said and "No module named 'torch'" in said
    assert "isolation=in_process" in said
    write_task(task, config.replace("judge: {", "judge: {isolation: in_process, "))
    assert json.loads(run(*FJUDGE, "judge", task, solution, "--json", **env))["score"] == 12


def test_pod_finds_the_driver_where_gke_mounts_it(driver, tmp_path):
    (tmp_path / "usr/local/nvidia").mkdir(parents=True)
    (tmp_path / "usr/local/nvidia/lib64").symlink_to(driver)
    deployment = next(yaml.safe_load_all((ROOT / "deploy/kubernetes/workers/gpu-eval.yaml").read_text()))
    env = {each["name"]: each["value"] for each in deployment["spec"]["template"]["spec"]["containers"][0]["env"]}
    assert survey(f"{tmp_path}{env.get('LD_LIBRARY_PATH')}") == "[0, 1, 2]"
