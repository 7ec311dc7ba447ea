"""What real programs reach from real workspaces, among hosts in the test's own network namespaces."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fjudge.errors import HostError
from fjudge.programs import conda, runtime, workspace_tools
from fjudge.sandbox import network
from fjudge_workspace.service import available_networks
from tests.episodes.in_own_network import LOOPBACK_PORT, SHARED
from tests.sandbox.in_own_network import REMOTE_ADDRESSES
from tests.support.sites import ANSWERS
from tests.support.workspaces import make_jails

own_network = pytest.mark.skipif(
    os.geteuid() != 0 or not os.path.exists("/dev/net/tun"), reason="it makes network devices"
)

LISTED = "a listed file"
UNLISTED = "is not on this workspace's allowlist"
BLOCKED = "private or blocked address"
PACKAGES = "private mirrored local"  # from the index with a password, a private one with no TLS, and a folder
INSTALLED = f"-q --target t {PACKAGES} && cd t && echo *.py"
ALL_THREE = "local.py mirrored.py private.py"
SECRETS = "echo secrets: $(cat /proc/self/environ /judge/*.pem /etc/* | grep -ac -e hunter -e 'PRIVATE KEY')"
DIRECT = f"curl -sS --noproxy '*' --resolve answers.test:443:{SHARED} https://answers.test/file"
OWN_SERVER = """echo my own >page; python -m http.server &>/dev/null &
until curl -s localhost:8000/page; do sleep 0.05; done; kill %1"""


def run_jails(tmp_path, *jails):
    """Check each jail's commands for the text that they must print. Return the datagrams that reached port 53."""
    # Download these before leaving the real network.
    runtime.prefix(workspace_tools.PYTHON), workspace_tools.prefix(), conda.ensure("network")
    done = subprocess.run(
        ["unshare", "--net", "--mount", sys.executable, "-m", "tests.episodes.in_own_network", tmp_path],
        input=json.dumps(jails),
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Traceback" not in done.stdout + done.stderr, done.stdout + done.stderr
    result = json.loads(done.stdout.splitlines()[-1])
    for (kind, _, expected), outputs in zip(jails, result["outputs"], strict=True):
        for command, output in outputs.items():
            assert expected[command] in output, (kind, command)
            assert (ANSWERS in output) == (expected[command] == ANSWERS), (kind, command)
    return result["queries"]


@own_network
def test_egress_under_the_allowlist_reaches_no_unlisted_host_though_the_open_network_does(tmp_path):
    allowlist = {
        "curl -sS https://listed.test/file": LISTED,
        "curl -sS http://listed.test/file": LISTED,
        "curl -sS https://LISTED.test./file": LISTED,
        "curl -sS https://answers.test/file": UNLISTED,
        "curl -sS http://answers.test/file": UNLISTED,
        "curl -sS http://listed.test:8080/file": UNLISTED,
        "curl -sS https://listed.test@answers.test/file": UNLISTED,
        "curl -sSL https://listed.test/redirect?to=https://answers.test/file": UNLISTED,
        f"curl -sS https://{SHARED}/file": UNLISTED,
        "curl -sS https://listed.test/file -H 'Host: answers.test'": "may not name another host",
        "curl -sSk --connect-to ::listed.test: https://answers.test/file": "may not name another host",
        "curl -sSk --connect-to ::listed.test: https://answers.test/file -H 'Host: listed.test'": LISTED,
        DIRECT: "Failed to connect",
        "curl -sS --noproxy '*' https://listed.test/file": "Could not resolve",
        f"echo allowlist >/dev/udp/{SHARED}/53": "Network is unreachable",
        "echo [$(ls /sys/class/net)]": "[lo]",
        "curl -sS https://public.wild.test/file": "from public.wild.test",
        "curl -sS https://private.wild.test/file": BLOCKED,
        "curl -sS https://host.wild.test/file": BLOCKED,
        "curl -sS https://store.wild.test/file": "the operator has blocked",
        f"curl -sS https://localhost:{LOOPBACK_PORT}/file": "from localhost",
        f"curl -sS https://localhost:{LOOPBACK_PORT}/file -H 'Host: answers.test'": UNLISTED,
        "curl -sS --noproxy '' https://localhost/file": UNLISTED,
        "git ls-remote https://listed.test/repo": "refs/heads/main",
        "git ls-remote https://answers.test/repo": UNLISTED,
        OWN_SERVER: "my own",
        f"pip install {INSTALLED}": ALL_THREE,
        SECRETS: "secrets: 0",
    }
    control = {
        "curl -sS https://answers.test/file": ANSWERS,
        DIRECT: ANSWERS,
        f"echo open >/dev/udp/{SHARED}/53 && curl -sS https://listed.test/file": LISTED,
        "curl -sS https://host.wild.test/file": BLOCKED,
        f"curl -sS https://localhost:{LOOPBACK_PORT}/file": "from localhost",
        f"uv pip install {INSTALLED}": ALL_THREE,
        SECRETS: "secrets: 0",
    }
    assert run_jails(tmp_path, ("allowlist", {}, allowlist), ("open", {}, control)) == ["open\n"]


@pytest.mark.long
@own_network
def test_egress_serves_other_clients_the_default_index_and_an_open_network_with_no_proxy(tmp_path):
    fetch = "python -c 'from {} import {} as get; print(get(\"https://listed.test/file\").{})'"
    allowlist = {
        f"uv pip install {INSTALLED}": ALL_THREE,
        fetch.format("urllib.request", "urlopen", "read()"): LISTED,
        fetch.format("pip._vendor.requests", "get", "text"): LISTED,
        "pip download https://answers.test/a-1-py3-none-any.whl": UNLISTED,
    }
    no_password = dict.fromkeys(("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"), f"http://{REMOTE_ADDRESSES['mirror']}/simple")
    plain = {
        "echo proxy: ${https_proxy:-none}": "proxy: none",
        f"curl -sS http://{SHARED}/file -H 'Host: answers.test'": ANSWERS,
        f"curl -sS https://localhost:{LOOPBACK_PORT}/file": "from localhost",
        "pip install -q --target t mirrored local && cd t && echo *.py": "local.py mirrored.py",
    }
    run_jails(
        tmp_path,
        ("allowlist", {}, allowlist),
        ("open", {}, {f"pip install {INSTALLED}": ALL_THREE}),
        ("open", no_password, plain),
        ("allowlist", {"PIP_INDEX_URL": ""}, {"pip install public": "Successfully installed public-1.0"}),
    )


@pytest.mark.parametrize(("switch", "expected"), [("on", ("none", "allowlist")), ("off", ("none",))])
async def test_worker_offers_only_the_networks_that_work_and_are_permitted(tmp_path, monkeypatch, switch, expected):
    async def fail_as_without_tun(*_):
        raise HostError("a jail cannot be given a network here")

    monkeypatch.setattr(network, "connect", fail_as_without_tun)
    assert await available_networks(await make_jails(tmp_path, monkeypatch, WORKSPACE_NETWORK=switch)) == expected
