"""Stands in for FrontierCS 2's verifier: it meets the same files and variables, and leaves the same two files."""

import ctypes
import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

NEW_CGROUP = 0x02000000
TASK = Path("/opt/frontier/task")
given = {name: os.environ[f"FRONTIER_{name}_PATH"] for name in ("PAYLOAD", "RESULT", "EVIDENCE")}
with tarfile.open(given["PAYLOAD"]) as payload:
    patch = payload.extractfile("payload/solution.patch").read()
scope = json.loads((TASK / "config.yaml").read_text())["edit_scope"]
assert (scope["max_patch_bytes"] == 20480) != ("**" in scope["allowed_paths"])
assert (TASK / "pristine/run.sh").is_file() and (TASK / "evaluator.py").is_file()
subprocess.run("python -c 'import sandbox' && cc --version && git --version", shell=True, check=True)

# What its own sandbox needs, none of which may widen ours.
cores, libc = os.sched_getaffinity(0), ctypes.CDLL(None)
os.sched_setaffinity(0, range(64))
assert os.sched_getaffinity(0) == cores and libc.mount(b"x", b"/tmp", b"tmpfs", 0, None) == -1
if not os.fork():
    os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNS | os.CLONE_NEWNET)
    os._exit(int(libc.mount(b"x", b"/tmp", b"tmpfs", 0, None) != 0 or libc.unshare(NEW_CGROUP) == 0))
assert os.wait()[1] == 0

result = {"status": "passed", "raw_score": 61.5, "summary": "held-out n25m", "metrics": {"score_unbounded": 61.5}}
if os.environ["FRONTIER_VERIFICATION_MODE"] == "eval":
    result["private_metrics"] = {"beats_reference": 0}
if patch.startswith(b"raises\n"):
    result = {"status": "failed", "summary": "the task evaluator raised"}
if b"README.md" in patch and "**" not in scope["allowed_paths"]:
    result = {"status": "passed", "raw_score": 0, "metrics": {"rejected": "out_of_scope"}}
table = [{"workload": "n25m", "metrics": {"time": False, "size": True}}]
if patch == b"invalid\n":
    result, table = {"status": "passed", "raw_score": 0}, []
metrics = {}
if patch.startswith(b"gives up\n") or not patch:
    result, metrics = {"status": "passed", "raw_score": 0}, {"margin": 0.0}
    table[0]["metrics"]["size"] = False
evidence, member = (
    json.dumps({"metrics": metrics | {"beat_spec_workload_passes": table}}).encode(),
    tarfile.TarInfo("metrics.json"),
)
member.size = len(evidence)
with tarfile.open(given["EVIDENCE"], "w") as tar:
    tar.addfile(member, io.BytesIO(evidence))
Path(given["RESULT"]).write_text(json.dumps(result))
