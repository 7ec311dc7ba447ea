"""Scenarios that send a large request body."""

import base64
import hashlib
import io
import json
import os
import tarfile
import uuid
import zipfile

from fjudge import api
from fjudge.records import Blob, Bucket
from tests.support.largest.calls import checked_call, json_body
from tests.support.largest.site import MIB, WIDE, start_episode


def _tar(name, content):
    member = tarfile.TarInfo(name)
    member.size = len(content)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def _batch(site, sources):
    submissions = [api.NewSubmission(site.problem, source, generated=False) for source in sources]
    digests = [hashlib.sha256(source.encode()).hexdigest() for source in sources]

    def check(response):
        return [submission["digest"] for submission in response.json()["items"]] == digests

    body = json_body(api.NewBatch(submissions))
    return checked_call(site.token(), "POST", "/api/v1/submissions/batch", check, status=202, **body)


def batch_of_large_sources(site):
    return _batch(site, [f'{n}{WIDE}"\\\n'.ljust(2 * MIB - 3, "x") for n in range(31)])


def batch_of_many_sources(site):
    return _batch(site, [f"{n}{WIDE}".ljust(66_000, "x") for n in range(1000)])


def source_with_the_most_escapes(site):
    body = api.NewSubmission(site.problem, WIDE + "\1" * MIB, generated=False)
    return checked_call(site.token(), "POST", "/api/v1/submissions", status=202, **json_body(body))


def batch_of_nothing_but_commas(site):
    content = b'{"submissions": [%s{}]}' % (b"{}," * (21 * MIB))
    return checked_call(site.token(), "POST", "/api/v1/submissions/batch", status=413, content=content)


def frontiercs_form(site):
    content = b"pid=none&lang=cpp&code=" + b"%41" * (2 * MIB)
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    return checked_call(site.token(), "POST", "/frontiercs/submit", status=404, headers=headers, content=content)


def frontiercs_base64(site):
    body = {"pid": "none", "lang": "cpp", "codeBase64": "QU FB " * MIB}
    return checked_call(site.token(), "POST", "/frontiercs/submit", status=404, **json_body(body))


def patch(site):
    token = site.stack.admin.start_run(site.paper, model="m", harness="h").token
    content = os.urandom(MIB) * 64
    body = {"patch": base64.b64encode(content).decode(), "purpose": "store"}
    digest = hashlib.sha256(content).hexdigest()
    path = "/api/v1/runs/current/versions"
    return checked_call(
        token, "POST", path, lambda response: response.json()["digest"] == digest, status=202, **json_body(body)
    )


def frontiercs2_payload(site):
    token = site.stack.admin.start_run(site.paper, model="m", harness="h").token
    return checked_call(
        token, "POST", "/v1/payloads", status=201, content=_tar("payload/solution.patch", os.urandom(MIB) * 63)
    )


def solution_of_many_lists(site):
    token, entry = site.self_hosted_entry()
    path = f"/api/v1/entries/{entry}/instances/2"
    with site.stack.http(token) as http:
        http.post(path).raise_for_status()
    content = b'{"objective_value": 1, "x": [%s1]}' % (b"[[]]," * (4 * MIB // 5 - 10))
    return checked_call(token, "PUT", f"{path}/solution", content=content)


def archive_of_many_files(site):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for number in range(48_000):
            archive.writestr(f"{number:x}", b"")
    body = api.NewEntry(round=site.round.name, archive=packed.getvalue())
    return checked_call(
        site.token(),
        "POST",
        "/api/v1/entries",
        lambda response: "10000 entries" in response.text,
        status=422,
        **json_body(body),
    )


def entry_with_long_requirements(site):
    body = api.NewEntry(round=site.round.name, archive=b"x", packages=[WIDE, WIDE + "x" * (8 * MIB - 200)])
    return checked_call(
        site.token(),
        "POST",
        "/api/v1/entries",
        lambda response: "may be added" in response.text,
        status=422,
        **json_body(body),
    )


def frontieror_requirements(site):
    files = {"file": b"x", "requirements": b"ab\n" * (4 * MIB // 3)}
    return checked_call(site.token(), "POST", "/frontieror/api/v1/main/submissions", status=422, files=files)


def _tool_call(site, body, check=None, status=200):
    token = site.token()
    with site.stack.http(token) as http:
        path = f"/api/v1/episodes/{start_episode(http, site.problem)}/calls?wait=60"
    return checked_call(token, "POST", path, check, status, **json_body(body))


def tool_call_with_a_file(site):
    arguments = {"path": "a", "content": WIDE + "x" * (6 * MIB)}
    return _tool_call(
        site, api.NewCall("write_file", arguments), lambda response: not response.json()["result"]["is_error"]
    )


def mcp_call_with_a_file(site):
    token = site.token()
    with site.stack.http(token) as http:
        path = f"/api/v1/episodes/{start_episode(http, site.problem)}/mcp"
    params = {"name": "write_file", "arguments": {"path": "a", "content": WIDE + "x" * (6 * MIB)}}
    body = json_body({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    return checked_call(token, "POST", path, lambda response: not response.json()["result"]["isError"], **body)


def tool_call_with_many_values(site):
    return _tool_call(site, api.NewCall("bash", {"command": [{}] * (2 * MIB)}), status=413)


def tool_call_with_the_most_values(site):
    arguments = {"y": 0, "z": 0} | {f"{n:0100}": WIDE for n in range(49_000)}  # this key order is slow to sort
    return _tool_call(site, api.NewCall("bash", arguments), lambda response: response.json()["result"]["refusal"])


def ors_call_with_a_lone_surrogate(site):
    session = {"X-Session-ID": uuid.uuid4().hex}
    token = site.token()
    with site.stack.http(token) as http:
        body = {"task_spec": {"id": site.problem, "network": False}}
        http.post("/create", json=body, headers=session).raise_for_status()
    content = json.dumps({"name": "write_file", "input": {"path": "a", "content": f"{WIDE}\ud83d" + "x" * (6 * MIB)}})
    return checked_call(
        token, "POST", "/call", lambda response: '"ok":true' in response.text, headers=session, content=content
    )


def manifest(site):
    (row,) = site.stack.sql("SELECT manifest FROM problem_versions WHERE problem = $1", site.problem)
    original = json.loads(row["manifest"])
    files = {f"data/{n:045}": original["files"]["testdata/1.in"] for n in range(50_000)}
    body = original | {"id": f"algorithmic/{uuid.uuid4().hex}", "files": original["files"] | files}
    return checked_call(site.stack.token, "POST", "/api/v1/problems", **json_body(body))


def missing_files(site):
    blobs = [Blob.of_bytes(Bucket.HIDDEN, b"%d" % (n % 500)) for n in range(50_000)]
    return checked_call(site.stack.token, "POST", "/api/v1/files/missing", **json_body(blobs))
