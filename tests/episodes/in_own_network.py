"""Run shell commands in workspaces with each kind of network, among simulated hosts, and print their output as JSON.

Run this in new network and mount namespaces. All sites have one address.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pytest
import trustme
import uvloop
from pip._internal.models.index import PyPI

from tests.sandbox.in_own_network import LOCAL_ADDRESSES, REMOTE_ADDRESSES, far_network
from tests.support.index import Index
from tests.support.sites import PASSWORD, Sites
from tests.support.workspaces import make_jails, open_workspace

SHARED = REMOTE_ADDRESSES["public"]
HOSTS = {
    "localhost": "127.0.0.1",
    **dict.fromkeys(("listed.test", "answers.test", "index.test", "public.wild.test"), SHARED),
    **dict.fromkeys(("mirror.test", "private.wild.test"), REMOTE_ADDRESSES["mirror"]),
    **dict.fromkeys((PyPI.netloc, PyPI.file_storage_domain), SHARED),
    "host.wild.test": LOCAL_ADDRESSES["host"],
    "store.wild.test": REMOTE_ADDRESSES["judge's server"],
}
LOOPBACK_PORT = 8443


def serve_sites(scratch, cleanup):
    """Start the servers. Return the UDP socket that would receive a DNS query."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(scratch / "ca.pem")
    folder = scratch / "sites"
    with far_network():
        sites = cleanup.enter_context(Sites(folder, ("", 80)))
        cleanup.enter_context(Sites(folder, ("", 443), authority, HOSTS))
        cleanup.enter_context(Sites(folder, ("", 8080)))
        name_server = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        name_server.bind(("", 53))
    cleanup.enter_context(Sites(folder, ("", 443), authority, HOSTS))
    cleanup.enter_context(Sites(folder, ("127.0.0.1", LOOPBACK_PORT), authority, HOSTS))
    for host in HOSTS.keys() - {"listed.test", "answers.test"}:
        sites.publish(host, "file", f"from {host}")
    places = {"private": "index.test/simple", "mirrored": "mirror.test/simple", "local": ""}
    for name, index_folder in (places | {"public": PyPI.file_storage_domain}).items():
        with Index(folder / index_folder) as index:
            index.folder.mkdir(exist_ok=True)
            index.publish(name=name)
    wheel = f"https://{PyPI.file_storage_domain}/public/public-1.0-py3-none-any.whl"
    sites.publish(PyPI.netloc, "simple/public/index.html", f'<a href="{wheel}">public</a>')
    (folder / REMOTE_ADDRESSES["mirror"]).symlink_to("mirror.test")
    sites.publish("listed.test", "repo/info/refs", f"{'1' * 40}\trefs/heads/main\n")
    sites.publish("listed.test", "repo/HEAD", "ref: refs/heads/main\n")
    return name_server


async def run_in_workspace(scratch, kind, variables, commands):
    os.environ.update(variables)  # they stay for the later workspaces
    jails = await make_jails(scratch, pytest.MonkeyPatch(), STORE_URL="http://user:secret@store.wild.test:9000")
    async with open_workspace(jails, network=kind) as workspace:
        return {command: await workspace.bash(command) for command in commands}


def main(scratch, jails):
    (scratch / "hosts").write_text("".join(f"{address} {name}\n" for name, address in HOSTS.items()))
    (scratch / "resolv.conf").write_text("nameserver 127.0.0.1\n")  # nothing listens there, so other names fail at once
    (scratch / "pip.conf").write_text("[global]\nindex-url =\n[install]\nindex-url =\n")  # overrides the host's
    for name in ("hosts", "resolv.conf"):
        subprocess.run(["mount", "--bind", scratch / name, f"/etc/{name}"], check=True)
    for name in [name for name in os.environ if name.upper().startswith(("PIP_", "UV_")) or "PROXY" in name.upper()]:
        del os.environ[name]
    os.environ |= {
        "SSL_CERT_FILE": str(scratch / "ca.pem"),
        "PIP_CONFIG_FILE": str(scratch / "pip.conf"),
        "PIP_INDEX_URL": f"https://me:{quote(PASSWORD)}@index.test/simple",
        "PIP_EXTRA_INDEX_URL": "http://mirror.test/simple",
        "PIP_FIND_LINKS": str(scratch / "sites/local"),
        "FJUDGE_NETWORK_ALLOW": f"listed.test http://listed.test *.wild.test localhost:{LOOPBACK_PORT} unknown.test",
    }
    with contextlib.ExitStack() as cleanup:
        name_server = serve_sites(scratch, cleanup)
        outputs = [uvloop.run(run_in_workspace(scratch, *jail)) for jail in jails]
        queries = []
        with contextlib.suppress(BlockingIOError):
            while True:
                queries.append(name_server.recv(100, socket.MSG_DONTWAIT).decode())
    print(json.dumps({"outputs": outputs, "queries": queries}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.load(sys.stdin))
