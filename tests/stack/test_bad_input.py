"""No request that schemathesis generates from the OpenAPI document, valid or not, may get a 5xx response."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.problems import SUM


@pytest.mark.timeout(600)
@pytest.mark.long
def test_no_generated_request_gets_a_server_error(stack, tmp_path):
    operator = stack.new_token("fuzzer", role="operator")
    submission = stack.admin.submit(SUM, "?")
    stack.admin.wait(submission.id)
    # Mix real ids with the generated ones, so that requests get past the first 404.
    (tmp_path / "schemathesis.toml").write_text(
        f"""
        [dictionaries.known]
        values = ["{SUM}", "{submission.id}"]
        [generation.dictionaries]
        string = {{ dictionary = "known", probability = 0.3 }}
        """
    )
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{stack.url}/api/v1/openapi.json"),
        *(
            "--header",
            f"Authorization: Bearer {operator}",
            "--checks",
            "not_a_server_error,response_schema_conformance",
        ),
        *("--phases", "coverage,fuzzing", "--max-examples", "30", "--seed", "1", "--suppress-health-check", "all"),
        # schemathesis would pass real ids to these routes, and so damage the stack that other tests share.
        *("--exclude-path-regex", "revoke|drain|quota|check$"),
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert '"request failed"' not in stack.log("gateway")
