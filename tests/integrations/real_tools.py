"""Runs each adapter's example in its real tool, against a stack: `./run test -n0 tests/integrations/real_tools.py`.

The file's name keeps it out of every other run of the tests, because the tools take gigabytes to install. They go into
virtual environments in INTEGRATION_ENVIRONMENTS, or else in a temporary folder. One that is there already is reused.
"""

import functools
import http.server
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.episodes import Player
from tests.support.loopback import LoopbackServer
from tests.support.problems import ADDER, EXAMPLES, ROOT, SUM
from tests.support.stack import clean_env, eventually
from tests.support.transcripts import save_before_and_after_a_fault

pytestmark = pytest.mark.timeout(3600)

PACKAGES = {
    "train": ["trl[openreward]==1.20.0", "verl==0.9.1"],
    "search": ["openevolve==0.4.1", "skydiscover==0.1.0"],
    "inspect": ["inspect-ai==0.3.298"],
    "harbor": ["harbor==0.26.0"],
}
SCRIPTS = ROOT / "examples/integrations"
TOUR = "algorithmic/example-tour"
NEAREST, TWO_OPT = (EXAMPLES / f"solutions/example-tour/{name}.cpp" for name in ("nearest_neighbour", "two_opt"))
NEAREST_REWARD, TWO_OPT_REWARD = (pytest.approx(reward, abs=0.001) for reward in (0.841, 0.945))


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """A function that makes an environment with one group of tools and the light client, and returns its `bin`."""
    folder = Path(os.environ.get("INTEGRATION_ENVIRONMENTS") or tmp_path_factory.mktemp("environments")).resolve()

    @functools.cache
    def make(name):
        if not (folder / name).exists():
            subprocess.run([sys.executable, "-m", "venv", folder / name], check=True)
        pip = [folder / name / "bin/pip", "install", "--quiet"]
        subprocess.run([*pip, *PACKAGES[name], ROOT / "packaging/client"], check=True)
        return folder / name / "bin"

    return make


@pytest.fixture
def env(stack):
    """The environment of a user with a new token, whose tools report to no one."""
    quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "RAY_USAGE_STATS_ENABLED": "0", "WANDB_MODE": "disabled"}
    return clean_env(FJUDGE_URL=stack.url, FJUDGE_TOKEN=stack.new_token(), no_proxy="127.0.0.1", **quiet)


@pytest.fixture
def user(stack, env):
    return stack.client(env["FJUDGE_TOKEN"])


@pytest.fixture
def run(env, tmp_path):
    """A function that runs a command as that user, in a temporary folder, and returns its standard output."""

    def run(*command, **variables):
        done = subprocess.run(
            list(map(str, command)), env=env | variables, cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def last_line(output):
    return json.loads(output.splitlines()[-1])


def test_rewards_example(install, run):
    lines = [line.split()[:2] for line in run(install("search") / "python", SCRIPTS / "rewards.py").splitlines()]
    outcomes = [(float(reward), status) for reward, status in lines]
    assert outcomes == [(TWO_OPT_REWARD, "judged"), (0, "judged"), (0, "truncated"), (0, "empty")]


# The small model cannot write C++, so biases steer it to one of two programs. The model chooses the digit, 3 or 4.
STEERING = """
import json
from transformers import AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
biases = {}
for digit in "34":
    tokens = tokenizer.encode('```cpp\\nint main(){__builtin_printf("%d", ' + digit + ');}```<|endoftext|>')
    biases |= {tuple(tokens[:n]): 100.0 * n for n in range(1, len(tokens) + 1)}
print(json.dumps({"sequence_bias": list(biases.items())}))
"""


def test_trl_trains_for_two_steps(install, run, user, new_problem, tmp_path):
    python = install("train") / "python"
    options = {
        "model": "distilbert/distilgpt2",
        "problems": new_problem(),
        "generation_kwargs": run(python, "-c", STEERING).splitlines()[-1],
        "temperature": 4,
        "max_steps": 2,
        "num_generations": 8,
        "per_device_train_batch_size": 8,
        "max_completion_length": 40,
        "logging_steps": 1,
        "use_cpu": True,
        "bf16": False,
        "report_to": "none",
        "save_strategy": "no",
        "output_dir": "out",
    }
    run(python, SCRIPTS / "trl_grpo.py", *(f"--{name}={value}" for name, value in options.items()))
    steps = json.loads((tmp_path / "out/trainer_state.json").read_text())["log_history"][:2]
    print(steps)
    assert [(step["step"], step["fjudge/judged"], step["fjudge/unscored"]) for step in steps] == [(1, 8, 0), (2, 8, 0)]
    assert any(0 < step["rewards/fjudge/mean"] < 1 and step["grad_norm"] > 0 for step in steps)
    rewards = [submission.reward for submission in user.submissions()]
    assert set(rewards) == {0, 1} and len(rewards) <= 4


def test_trl_plays_through_the_open_reward_standard(install, run, user):
    output = run(install("train") / "python", SCRIPTS / "trl_openreward.py", TOUR, TWO_OPT)
    assert "Error:" not in output
    assert last_line(output) == [TWO_OPT_REWARD]
    assert [episode.state for episode in user.episodes()] == ["done", "closed"]  # TRL opens one to list the tools


def test_verl_loads_the_reward_function(install, run, user, tmp_path):
    files = (NEAREST, TWO_OPT, NEAREST, os.devnull)
    output = run(install("train") / "python", SCRIPTS / "verl_reward.py", TOUR, "train.parquet", *files)
    assert last_line(output) == [NEAREST_REWARD, TWO_OPT_REWARD, NEAREST_REWARD, 0]
    assert (tmp_path / "train.parquet").stat().st_size


def test_harbor_accepts_transcripts_as_atif(stack, install, run, env, user, tmp_path):
    files = save_before_and_after_a_fault(stack, env["FJUDGE_TOKEN"], tmp_path)
    player = Player(user, SUM, network=False, evaluations=1, harness="h")
    player("write_file", path="a", content=f"{ADDER}//{'x' * (3 << 19)}")  # so large that the response is streamed
    player("evaluate", path="a")
    player("submit", path="a")
    user.save_atif(player.id, scored := tmp_path / "scored.json")
    assert json.loads(scored.read_text())["extra"]["reward"] == 1
    validate = (install("harbor") / "python", "-m", "harbor.utils.trajectory_validator")
    for file in (*files, scored):
        run(*validate, file)
    scored.write_text(scored.read_text().replace('"step_id":2', '"step_id":7'))
    with pytest.raises(AssertionError, match="sequential from 1"):
        run(*validate, scored)


class ScriptedModel(http.server.BaseHTTPRequestHandler):
    """Answers chat requests with the server's `programs` in turn, and keeps the `prompts`."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.prompts.append("\n".join(str(message["content"]) for message in request["messages"]))
        program = self.server.programs[min(len(self.server.prompts), len(self.server.programs)) - 1]
        choice = {"index": 0, "message": {"role": "assistant", "content": f"```cpp\n{program}```"}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"id": "a", "model": "scripted", "choices": [choice]}).encode())

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(("tool", "model_flag"), [("openevolve", "--primary-model"), ("skydiscover", "--model")])
def test_a_search_raises_the_score(install, run, user, tmp_path, tool, model_flag):
    folder = SCRIPTS / "search"
    with LoopbackServer(ScriptedModel) as model:
        model.prompts = []
        model.programs = ["int main() { return missing; }\n", NEAREST.read_text(), TWO_OPT.read_text()]
        url = f"http://127.0.0.1:{model.server_port}/v1"
        files = (folder / "initial.cpp", folder / f"{tool}_evaluator.py", "--config", folder / f"{tool}.yaml")
        flags = ("--api-base", url, model_flag, "scripted", "--iterations", 3, "--output", "out")
        variables = {"OPENAI_API_KEY": "none", "OPENAI_API_BASE": url, "PYTHONDONTWRITEBYTECODE": "1"}
        run(install("search") / f"{tool}-run", *files, *flags, **variables)
    first = list(user.submissions())[-1]
    best = json.loads((tmp_path / "out/best/best_program_info.json").read_text())["metrics"]["combined_score"]
    print(f"{tool}: from {first.reward} to {best}")
    assert 0 < first.reward < 0.5 and best == TWO_OPT_REWARD
    assert f"{first.verdict}: score {first.score:.6g} of 100\n{first.message}" in model.prompts[0]


@pytest.fixture
def inspect_eval(install, run, tmp_path):
    """A function that runs `inspect eval`, and returns its log."""

    def evaluate(*arguments):
        inspect = install("inspect") / "inspect"
        run(inspect, "eval", *arguments, "--display", "none", "--log-dir", "logs")
        return json.loads(run(inspect, "log", "dump", max((tmp_path / "logs").glob("*.eval"))))

    return evaluate


def scores(log):
    assert log["status"] == "success", log.get("error")
    return [sample["scores"]["episode_reward"]["value"] for sample in log["samples"]]


def test_inspect_plays_an_episode_that_lands_on_the_leaderboard(stack, inspect_eval, new_problem, tmp_path):
    problem = new_problem()
    (tmp_path / "a.cpp").write_text(ADDER)
    (tmp_path / "mock.py").write_text((SCRIPTS / "inspect_mock.py").read_text())
    log = inspect_eval("mock.py", "-T", f"problems={problem}", "-T", f"solution={tmp_path / 'a.cpp'}", "--epochs", 2)
    assert scores(log) == [1, 1]
    (row,) = stack.admin.leaderboard(problem=problem).items
    assert (row.model, row.harness, row.attempts, row.score_at_1.value) == ("mockllm/model", "inspect_ai", 2, 100)


# A mock model that calls one tool for ever, or none. It runs the task that the entry point registers.
REPEATING_MODEL = """
from inspect_ai import task, task_with
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.util import registry_create

@task
def repeating(track, problems, tool=None, arguments=None, evaluations=0):
    def reply(*_):
        output = ModelOutput.for_tool_call("a", tool, arguments) if tool else ModelOutput.from_content("a", "Hm.")
        output.usage = ModelUsage()
        return output
    model = get_model("mockllm/model", custom_outputs=reply)
    options = {"problems": problems, "evaluations": evaluations}
    return task_with(registry_create("task", f"fjudge/{track}", **options), model=model)
"""


# A mock model that evaluates a wrong solution, and then waits.
INTERRUPTED_MODEL = """
from inspect_ai import task, task_with
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from fjudge.integrations.inspect_ai import algorithmic

@task
def interrupted():
    calls = iter([
        ("bash", {"command": "echo 'int main() {}' > a"}),
        ("evaluate", {"path": "a"}),
        ("bash", {"command": "sleep 500"}),
    ])
    def reply(*_):
        output = ModelOutput.for_tool_call("a", *next(calls))
        output.usage = ModelUsage()
        return output
    return task_with(algorithmic("sum", evaluations=1), model=get_model("mockllm/model", custom_outputs=reply))
"""


def repeating(tmp_path, **options):
    (tmp_path / "repeating.py").write_text(REPEATING_MODEL)
    (tmp_path / "options.json").write_text(json.dumps(options))
    return "repeating.py", "--task-config", "options.json"


@pytest.mark.parametrize(
    "options",
    [
        {"track": "research", "problems": "example-cache"},
        {"track": "algorithmic", "problems": "sum", "tool": "submit", "arguments": {"path": "missing"}},
    ],
    ids=["talks", "reaches the message limit"],
)
def test_inspect_gives_zero_to_an_agent_that_never_submits(inspect_eval, user, tmp_path, options):
    assert scores(inspect_eval(*repeating(tmp_path, **options), "--message-limit", 12)) == [0]
    assert [episode.state for episode in user.episodes()] == ["closed"]


def test_inspect_scores_an_agent_that_only_evaluates(inspect_eval, user, tmp_path):
    call = {"tool": "evaluate", "arguments": {"path": "/bin/true"}}
    options = repeating(tmp_path, track="algorithmic", problems="sum", evaluations=2, **call)
    (sample,) = inspect_eval(*options, "--message-limit", 12)["samples"]
    score = sample["scores"]["episode_reward"]
    assert (score["value"], score["metadata"]["verdict"]) == (0, "compile_error")
    assert [(each.state, each.network_access, each.evaluations_left) for each in user.episodes()] == [
        ("done", "none", 0)
    ]


def test_inspect_leaves_a_broken_problem_unscored(stack, inspect_eval, tmp_path):
    stack.admin.wait(stack.admin.submit("algorithmic/unbuildable", ADDER).id)
    log = inspect_eval("fjudge/algorithmic", "-T", "problems=unbuildable", "--model", "mockllm/model")
    (score,) = scores(log)
    assert score is None or score != score
    assert "cannot be scored" in log["samples"][0]["scores"]["episode_reward"]["explanation"]


def test_inspect_scores_an_interrupted_episode_and_says_so(stack, inspect_eval, user, tmp_path):
    (tmp_path / "interrupted.py").write_text(INTERRUPTED_MODEL)
    with ThreadPoolExecutor() as threads:
        evaluating = threads.submit(inspect_eval, "interrupted.py")
        eventually(lambda: any(episode.calls == 3 for episode in user.episodes()), 600)
        stack.kill("workspace")
    score = evaluating.result()["samples"][0]["scores"]["episode_reward"]
    assert (score["value"], score["metadata"]["interrupted"]) == (0, True)


def test_inspect_closes_its_episode_on_ctrl_c(install, env, user, tmp_path):
    options = repeating(tmp_path, track="algorithmic", problems="sum", tool="bash", arguments={"command": "sleep 500"})
    command = [install("inspect") / "inspect", "eval", *options, "--display", "none"]
    with subprocess.Popen(command, env=env, cwd=tmp_path) as process:
        try:
            eventually(lambda: any(episode.calls for episode in user.episodes()), 600)
        finally:
            process.send_signal(signal.SIGINT)
    assert [episode.state for episode in user.episodes()] == ["closed"]
