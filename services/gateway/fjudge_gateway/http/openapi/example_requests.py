"""Examples of requests. They work on the example problems, once any id in them is replaced with a real one."""

import datetime
import io
import zipfile
from typing import Any

from fjudge import api
from fjudge.records import Amendment, Blob, Bucket, Feedback, Manifest
from fjudge_gateway.http.routing import Route

PROBLEM = "algorithmic/example-inversions"
OPTIMIZATION_PROBLEM = "optimization/example-cargo"
PAPER_TASK = "paper/example-scheduler"
MODEL = "my-model"
HARNESS = "my-harness"
ROUND = "spring"
TEAM = "night-owls"
SUBMISSION_ID = "sub_5f1c0a9e7b3d42868c21e4a7"
ENTRY_ID = "grp_0b6e91d4c7a25f38e1d09c42"
RUN_ID = "grp_a83f27c15d904be6f7132c58"
EPISODE_ID = "grp_7d24e8b0961fc35a4e8d7b10"
WEBHOOK_ID = "hook_c49a1e67f0b8235d9a6e01f3"
REJUDGE_ID = "rej_1e70b5c38a4f962d0c7b3e95"
TOKEN_ID = "tok_92d6f03b8e1a47c5b0f4d628"
WORKER_ID = "judge-node1-3fa9c2"

SOURCE = """\
#include <iostream>
#include <vector>

int main() {
    long long n, m, x, count = 0;
    std::cin >> n >> m >> x;
    std::vector<int> a(n);
    for (int& value : a) value = (x = x * 48271 % 2147483647) % m;
    for (int j = 0; j < n; j++)
        for (int i = 0; i < j; i++) count += a[i] > a[j];
    std::cout << count;
}
"""
PATCH = b"""\
diff --git a/policy.py b/policy.py
--- a/policy.py
+++ b/policy.py
@@ -3 +3 @@
-    return list(range(len(jobs)))
+    return sorted(range(len(jobs)), key=lambda job: jobs[job][0] / jobs[job][1])
"""
_SOLVER = """\
import json, sys
given = dict(zip(sys.argv[1::2], sys.argv[2::2]))
earnings = json.load(open(given["--instance"]))["crates"][0][2]
json.dump({"objective_value": earnings, "loaded": [0]}, open(given["--output"], "w"))
"""
_TEST = b"7\n"
CHECKER = b"""\
#include <fstream>
int main(int, char** argv) {
    std::ifstream output(argv[2]), answer(argv[3]);
    long long given, expected;
    return !(output >> given && answer >> expected && given == expected);
}
"""
TEST_FILE = Blob.of_bytes(Bucket.HIDDEN, _TEST)
_LIMITS = {"time_ms": 1000, "memory_bytes": 256 << 20}
MANIFEST = Manifest(
    id="algorithmic/echo",
    statement="Read one integer, and print it.",
    limits={**_LIMITS, "cases": 1, "interactive": False},
    suites={"hidden": Feedback.CASES},
    official_suite="hidden",
    files={"chk.cc": Blob.of_bytes(Bucket.CHECKERS, CHECKER), "1.in": TEST_FILE, "1.ans": TEST_FILE},
    spec={
        "interactive": False,
        "helper": "chk.cc",
        "headers": [],
        "cases": [{"input": "1.in", "answer": "1.ans", **_LIMITS}],
    },
)
OPENS_AT = datetime.datetime(2026, 3, 1, tzinfo=datetime.UTC)
QUOTA = api.Quota(per_minute=600, in_flight=1000)
REJUDGE = api.NewRejudge(problem=PROBLEM)
WEBHOOK = api.NewWebhook("https://trainer.example/judged")
CALL = api.NewCall("bash", {"command": "echo hello"})


def _archive_of_solver() -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr(zipfile.ZipInfo("example-cargo/solve.py"), _SOLVER, zipfile.ZIP_DEFLATED)
    return archive.getvalue()


_RECORDS = (
    api.NewSubmission(PROBLEM, SOURCE, MODEL, HARNESS),
    api.NewBatch([api.NewSubmission(PROBLEM, SOURCE, MODEL, HARNESS, attempt=0)], name="nightly"),
    api.WaitRequest([SUBMISSION_ID], wait=30),
    api.CancelRequest([SUBMISSION_ID]),
    WEBHOOK,
    MANIFEST,
    Amendment("research/example-cache", settings={"timeout": "2h"}),
    api.RoundPlan(problems=[OPTIMIZATION_PROBLEM], opens_at=OPENS_AT),
    api.TeamPlan("self_hosted"),
    api.NewEntry(archive=_archive_of_solver(), allow_missing=True),
    api.NewRun(PAPER_TASK, MODEL, HARNESS),
    api.NewVersion(PATCH),
    api.RunEnd("the provider refused"),
    api.NewEpisode(PROBLEM, MODEL, HARNESS, network=False),
    CALL,
    REJUDGE,
    api.NewToken("trainer", quota=QUOTA),
    QUOTA,
)
_BY_TYPE: dict[Any, object] = {type(record): record for record in _RECORDS}
# For bodies that are not one record, by the handler's name.
_BY_HANDLER: dict[str, object] = {"find_missing_files": list(dict.fromkeys(MANIFEST.files.values()))}
_OTHER_BODIES: dict[str, object] = {
    "submit": {"problem": PROBLEM, "source": SOURCE, "model": MODEL, "harness": HARNESS},
    "upload_file": _TEST.decode(),
    "upload_solution": {"objective_value": 0, "loaded": []},
}


def body_for(route: Route) -> object:
    """Return an example of a route's JSON body, or None."""
    return _BY_HANDLER.get(route.handler.__name__) or _BY_TYPE.get(route.documented_body)


def other_body_for(route: Route) -> object:
    """Return an example of a route's `other_bodies`, or None."""
    return _OTHER_BODIES.get(route.handler.__name__)
