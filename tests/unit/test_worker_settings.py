"""A worker service reads its settings at start, and refuses a bad value then."""

import os

import pytest

from fjudge.errors import HostError
from fjudge.sandbox import Network
from fjudge.worker.settings import ExecutorSettings, WorkerSettings
from fjudge_gpu_eval.settings import GpuEvalSettings
from fjudge_workspace.settings import WorkspaceSettings


@pytest.fixture(autouse=True)
def only_the_required_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("FJUDGE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("FJUDGE_BROKER_URL", "amqp://me:hunter2@broker.example")
    monkeypatch.setenv("FJUDGE_STORE_URL", "http://me:hunter2@store.example")


@pytest.mark.parametrize(
    ("settings", "name", "value"),
    [
        (WorkerSettings, "STORE_URL", ""),
        (WorkerSettings, "BROKER_URL", "amqp://me:[hunter2]@broker.example"),
        (WorkerSettings, "HEARTBEAT_S", "0"),
        (ExecutorSettings, "SLOTS", "1.5"),
        (ExecutorSettings, "CORES", "3-1"),
        (ExecutorSettings, "CPU_SPEED", "fast"),
        (ExecutorSettings, "NETWORK_ALLOW", "me:hunter2"),
        (ExecutorSettings, "NETWORK_ALLOW", "*"),
        (ExecutorSettings, "NETWORK_ALLOW", "a.*.example"),
        (ExecutorSettings, "NETWORK_REFUSE", "*.example"),
        (GpuEvalSettings, "EVAL_QUEUES", "tpu"),
        (WorkspaceSettings, "WORKSPACE_NETWORK", "yes"),
    ],
)
def test_bad_value_is_refused_by_name_and_no_password_is_quoted(monkeypatch, settings, name, value):
    monkeypatch.setenv(f"FJUDGE_{name}", value)
    with pytest.raises(HostError, match=f"FJUDGE_{name}") as raised:
        settings.read()
    assert "hunter2" not in str(raised.value)


def test_egress_follows_the_settings_and_refuses_the_judges_own_servers(monkeypatch):
    monkeypatch.setenv("FJUDGE_NETWORK_ALLOW", "a.example:8080, http://b.example/simple c.example")
    monkeypatch.setenv("FJUDGE_NETWORK_REFUSE", "gateway.example")
    assert ExecutorSettings.read().egress == Network(
        allowed=(("a.example", 8080), ("b.example", 80), ("c.example", 443)),
        refused=("broker.example", "store.example", "gateway.example"),
    )


def test_judging_locally_needs_no_broker_or_store(monkeypatch):
    monkeypatch.delenv("FJUDGE_BROKER_URL")
    monkeypatch.delenv("FJUDGE_STORE_URL")
    assert ExecutorSettings.read().egress == Network()
