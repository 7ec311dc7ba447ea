"""Stands in for FrontierCS 2's verifier. It runs a task's evaluator.py, and passes on its `score` and `seen`."""

import io
import json
import os
import runpy
import tarfile
from pathlib import Path

names = runpy.run_path("/opt/frontier/task/evaluator.py")
evidence = json.dumps({"metrics": names.get("seen", {})}).encode()
member = tarfile.TarInfo("metrics.json")
member.size = len(evidence)
with tarfile.open(os.environ["FRONTIER_EVIDENCE_PATH"], "w") as tar:
    tar.addfile(member, io.BytesIO(evidence))
Path(os.environ["FRONTIER_RESULT_PATH"]).write_text(json.dumps({"status": "passed", "raw_score": names["score"]}))
