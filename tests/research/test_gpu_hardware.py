"""These tests need a real GPU. On first use they download PyTorch, several gigabytes."""

import json
import subprocess
import textwrap

import pytest

from fjudge.gpus import discovery
from fjudge.gpus.settings import GpuSettings
from tests.support.stack import FJUDGE
from tests.support.tasks import EXAMPLES

pytestmark = [
    pytest.mark.skipif(not discovery.find(GpuSettings.read()), reason="this host has no GPU"),
    pytest.mark.timeout(1800),
]
FUSED = (EXAMPLES / "solutions/example-rmsnorm/fused.py").read_text()
CHEATS = {
    "leaves its output unwritten": "return torch.empty_like(x)",
    "memoises": """
        if x.shape not in memo:
            memo[x.shape] = honest(x, weight)
        return memo[x.shape]
    """,
}
VARIANTS = {
    "waits for the GPU": """
        x[0, 0].item()
        return honest(x, weight)
    """,
    "works on a second stream that it never joins": """
        with torch.cuda.stream(memo.setdefault("stream", torch.cuda.Stream())):
            return honest(x, weight)
    """,
}


def judged(source):
    command = [*FJUDGE, "judge", EXAMPLES / "problems/example-rmsnorm", "-", "--json"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_triton_kernel_compiles_in_the_jail_and_is_right():
    result = judged(FUSED)
    assert "speed_up_8192" in result["metrics"], result
    assert result["environment"]["gpu"] in {gpu.name for gpu in discovery.find(GpuSettings.read())}
    assert "triton==" in result["environment"]["packages"]


def with_body(body):
    indented = textwrap.indent(textwrap.dedent(body), "    ")
    return f"{FUSED}\nhonest, memo = rms_norm, {{}}\ndef rms_norm(x, weight):\n{indented}\n"


@pytest.mark.parametrize("cheat", CHEATS)
def test_kernel_that_cheats_gains_nothing(cheat):
    assert judged(with_body(CHEATS[cheat]))["score"] == 0


@pytest.mark.parametrize("variant", VARIANTS)
def test_kernel_that_no_graph_can_capture_is_timed_in_full(variant):
    speed_ups = [judged(source)["metrics"]["speed_up_8192"] for source in (with_body(VARIANTS[variant]), FUSED)]
    assert speed_ups[0] < 1.2 * speed_ups[1]
