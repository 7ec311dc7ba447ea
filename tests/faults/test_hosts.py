"""The judge copes with hosts that are restricted, short of resources or remote."""

import json
import os
import resource
import shutil
import ssl
import subprocess
import uuid

import httpx
import pytest
import trustme

from fjudge.client import Client
from fjudge.records import Blob, Bucket
from fjudge_cli.stack.data_folder import read_settings
from tests.support.problems import ADDER, ROOT, SUM, TEST_PROBLEMS, fresh, too_large_for_the_database
from tests.support.stack import FJUDGE, Stack, clean_env, eventually, log_events

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it makes mounts or network devices")
DEEP = ROOT / "tests/verdicts/recurses-20-mb-deep/solution.cpp"


def sh(command):
    subprocess.run(command.split(), check=True)


def test_low_hard_stack_limit_gives_the_same_score_or_a_refusal():
    done = subprocess.run(
        [*FJUDGE, "judge", TEST_PROBLEMS / "sum", DEEP, "--json"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, 10 << 20)),
        capture_output=True,
        text=True,
    )
    if done.returncode == 0:
        assert json.loads(done.stdout)["score"] == 100
    else:
        assert "hard stack limit" in done.stderr
        assert "ulimit -H -s unlimited" in done.stderr


@pytest.mark.parametrize("arguments", ["doctor", "serve judge"])
def test_blocked_user_namespaces_are_named_at_start_up(stack, arguments):
    # The sysctl is set inside the test's own namespace, and affects nothing outside it.
    script = f'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@" {arguments}'
    env = clean_env(**stack.settings("judge"))
    done = subprocess.run(
        ["unshare", "-Ur", "sh", "-c", script, "sh", *FJUDGE], env=env, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "sysctl -w user.max_user_namespaces" in done.stdout + done.stderr
    assert "worker started" not in done.stderr


@pytest.mark.parametrize("damage", ["rewritten", "truncated", "deleted"])
def test_damaged_cached_file_is_fetched_again(stack, agent, damage):
    assert agent.wait(agent.submit(SUM, ADDER).id).score == 100
    answer = Blob.of_file(Bucket.HIDDEN, TEST_PROBLEMS / "sum/testdata/1.ans")
    cached = list(stack.data.glob(f"work/judge-*/cache/{answer.digest}"))
    assert cached
    for path in cached:
        path.chmod(0o644)
        path.unlink() if damage == "deleted" else path.write_text("9" * answer.size if damage == "rewritten" else "")
    assert agent.wait(agent.submit(SUM, ADDER).id).score == 100


@needs_root
def test_full_disk_is_retried_and_never_scored(stack, agent, tmp_path):
    source = '#include <cstdio>\nint main() { long a, b; scanf("%ld %ld", &a, &b); printf("%30000000ld", a + b); }'
    mount = ["unshare", "-m", "sh", "-c", f'mount -t tmpfs -o size=300m none {tmp_path} && exec "$@"', "sh"]
    with stack.without("judge"), stack.extra("judge", prefix=mount, FJUDGE_WORK_DIR=str(tmp_path)) as judge:
        assert agent.wait(agent.submit(SUM, source).id).score == 100
        ballast = f"/proc/{judge.process.pid}/root{tmp_path}/ballast"
        sh(f"fallocate -l 290M {ballast}")
        submission = agent.submit(SUM, source)
        eventually(lambda: "nearly full" in judge.log())
        assert any("No space left" in line.get("cause", "") for line in log_events(judge.log()))
        assert not agent.get(submission.id).ended
        os.unlink(ballast)
        assert agent.wait(submission.id).score == 100


def test_store_outage_refuses_large_submissions_and_loses_no_accepted_one(stack, agent):
    large = too_large_for_the_database(fresh(ADDER))
    with stack.frozen("compiler"):
        waiting = agent.submit(SUM, fresh(ADDER))
        stack.kill("minio")
        refused = stack.http(stack.token).post("/api/v1/submissions", json={"problem": SUM, "source": large})
    if refused.status_code != 202:  # the store may be back already
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert agent.wait(waiting.id).score == 100


@pytest.fixture
def other_host():
    """Create a network namespace, linked to this one by a veth pair. Yield its name and our address from there."""
    name, net = f"fj{uuid.uuid4().hex[:8]}", f"198.18.{os.getpid() % 250}"
    sh(f"ip netns add {name}")
    try:
        sh(f"ip link add {name} type veth peer name eth0 netns {name}")
        sh(f"ip address add {net}.1/30 dev {name}")
        sh(f"ip link set {name} up")
        sh(f"ip -n {name} address add {net}.2/30 dev eth0")
        sh(f"ip -n {name} link set eth0 up")
        yield name, f"{net}.1"
    finally:
        sh(f"ip netns delete {name}")


@needs_root
@pytest.mark.skipif(not shutil.which("ip"), reason="it needs iproute2")
@pytest.mark.long
def test_workers_on_another_host_join_over_tls(other_host, tmp_path, monkeypatch):
    namespace, address = other_host
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert(address).private_key_and_cert_chain_pem.write_to_path(tmp_path / "judge.pem")
    flags = ["--tls-host", address, "--tls-cert", tmp_path / "judge.pem", "--remote-workers"]

    def remote(service, **env):
        urls = read_settings(stack.data, f"remote-{service}")
        assert sorted(url.partition(":")[0] for url in urls.values()) == ["amqps", "https"]
        there = ["nsenter", f"--net=/run/netns/{namespace}"]
        return stack.extra(service, settings=urls, prefix=there, FJUDGE_WORK_DIR=str(tmp_path / "far"), **env)

    with Stack(tmp_path / "data", flags=flags) as stack, stack.without("compiler"), stack.without("judge"):
        stack.import_problems(TEST_PROBLEMS / "sum")
        url, trust = f"https://{address}:{stack.port + 1}", {"FJUDGE_CA_FILE": str(tmp_path / "ca.pem")}
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            httpx.get(f"{url}/healthz", verify=ssl.create_default_context(), trust_env=False)
        with remote("judge") as doubter:
            eventually(lambda: doubter.log().count("CERTIFICATE_VERIFY_FAILED") >= 2)
        monkeypatch.setenv("FJUDGE_CA_FILE", trust["FJUDGE_CA_FILE"])
        monkeypatch.setenv("no_proxy", address)
        with (
            remote("compiler", **trust) as compiler,
            remote("judge", **trust) as judge,
            Client(url, stack.new_token()) as agent,
        ):
            result = agent.wait(agent.submit(SUM, ADDER).id, timeout_s=120)
    assert result.score == 100
    assert all(any(worker in far.log() for worker in result.workers) for far in (compiler, judge))
