"""`fjudge batch` turns a folder of solutions into a table of results."""

import contextlib
import csv
import json
import signal
import subprocess

import pytest

from fjudge import api
from tests.support import challenge
from tests.support.problems import ADDER, ROOT, SLEEPER, write_files, write_problem
from tests.support.stack import FJUDGE, clean_env, eventually
from tests.support.tasks import solving, write_task

WRONG = "int main() {}"


def results(out):
    with (out / "results.csv").open(newline="") as file:
        return {row.pop("solution"): row for row in csv.DictReader(file)}


def submitted(stack, out):
    return list(stack.admin.submissions(batch=json.loads((out / "batch.json").read_text())["name"]))


def test_folder_becomes_a_table_and_only_changes_are_judged_again(stack, tmp_path):
    stack.load(write_problem(tmp_path / "adding"))
    files = {"adding/gpt5.1.cpp": ADDER, "adding/gpt5.1_1.cpp": WRONG, "adding/gpt5.1_1.FAILED": "{}", "README.md": ""}
    files |= {"adding/big_model.FAILED": '{"error": "refused"}', "adding/big_model_2.cpp": ADDER, "adding/=x.cpp": ""}
    files |= {"nowhere/gpt5.1.cpp": ADDER, "unbuildable/gpt5.1.cpp": WRONG, "adding/huge.cpp": " x" * (1 << 20) + "x"}
    folder, out = write_files(tmp_path / "solutions", files), tmp_path / "out"

    assert stack.cli("batch", folder, "--out", out, "--model", "big_model").returncode == 0
    assert len(results(out)) == 2
    done = stack.cli("batch", folder, "--out", out)
    assert done.returncode == 1 and "no problem nowhere" in done.stderr and "limit is 2097152" in done.stderr
    rows = results(out)
    assert {name: (row["status"], row["score"]) for name, row in rows.items()} == {
        "adding/=x.cpp": ("error", "0.000"),
        "adding/big_model.FAILED": ("error", "0.000"),
        "adding/big_model_2.cpp": ("success", "100.000"),
        "adding/gpt5.1.cpp": ("success", "100.000"),
        "adding/gpt5.1_1.cpp": ("success", "0.000"),
        "adding/huge.cpp": ("error", "0.000"),
        "nowhere/gpt5.1.cpp": ("skipped", ""),
        "unbuildable/gpt5.1.cpp": ("error", ""),
    }
    assert "limit is 2097152" in rows["adding/huge.cpp"]["message"]
    assert " ".join(rows["adding/gpt5.1.cpp"]) == (
        "problem score score_unbounded status message duration_seconds timestamp solution_hash problem_hash"
    )
    lines = {line["solution"]: line for line in map(json.loads, (out / "results.jsonl").read_text().splitlines())}
    assert [case["verdict"] for case in lines["adding/gpt5.1_1.cpp"]["cases"]] == ["wrong_answer"]

    write_files(folder, {"adding/gpt5.1_1.cpp": ADDER})
    best = json.loads(stack.cli("batch", folder, "--out", out, "--json").stdout)["items"][0]
    assert (len(submitted(stack, out)), best["model"], best["avg_at_5"]["value"], best["errors"]) == (
        8,
        "gpt5.1",
        40,
        1,
    )
    name = json.loads((out / "batch.json").read_text())["name"]
    assert stack.cli("leaderboard", "--batch", name, "--format", "md").stdout == (out / "leaderboard.md").read_text()

    stack.load(write_problem(tmp_path / "adding", files={"testdata/1.ans": "4\n"}))
    stack.cli("batch", folder, "--out", out, "--retry-errors")
    assert (len(submitted(stack, out)), results(out)["adding/gpt5.1.cpp"]["score"]) == (15, "0.000")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.quiet
def test_interrupted_batch_resumes_without_losing_or_repeating_submissions(stack, new_problem, tmp_path, number):
    problem, out = new_problem("time: 200ms\ntest_count: 1\n"), tmp_path / "out"
    folder = write_files(
        tmp_path / "all", {f"{problem}/m_{n}.cpp": SLEEPER if n % 4 == 0 else ADDER for n in range(12)}
    )
    token = stack.new_token(quota=api.Quota(in_flight=3))  # so that it is stopped with some still to submit
    env = clean_env(FJUDGE_URL=stack.url, FJUDGE_TOKEN=token)
    with subprocess.Popen([*FJUDGE, "batch", folder, "--out", out], env=env) as first:
        eventually(lambda: (out / "batch.json").exists() and submitted(stack, out))
        first.send_signal(number)
    if number == signal.SIGINT:
        assert (first.returncode, results(out)[f"{problem}/m_9.cpp"]["status"]) == (130, "pending")
    assert stack.cli("batch", folder, "--out", out, token=token).returncode == 0
    assert sorted(each.attempt for each in submitted(stack, out)) == list(range(12))
    assert sum(float(row["score"]) for row in results(out).values()) == 900


def boards(stack, out):
    """Return each model's score@1 and cancelled attempts, from the batch's files and then from the judge."""
    kept = stack.cli("leaderboard", "--batch", json.loads((out / "batch.json").read_text())["name"], "--json").stdout
    return [
        {row["model"]: (row["score_at_1"]["value"], row["cancelled"]) for row in json.loads(text)["items"]}
        for text in ((out / "leaderboard.json").read_text(), kept)
    ]


def test_resumed_batch_scores_0_only_for_what_its_agent_cancelled(stack, new_problem, tmp_path):
    problem, out, token = new_problem(), tmp_path / "out", stack.new_token()
    unbuilt = f"{WRONG} // {tmp_path}"
    folder = write_files(tmp_path / "all", {f"{problem}/mends.cpp": unbuilt, f"{problem}/gives_up.cpp": unbuilt})
    command, env = [*FJUDGE, "batch", folder, "--out", out], clean_env(FJUDGE_URL=stack.url, FJUDGE_TOKEN=token)
    with contextlib.ExitStack() as running:
        with stack.frozen("compiler"):
            first = running.enter_context(subprocess.Popen(command, env=env))
            running.callback(first.kill)
            eventually(lambda: (out / "batch.json").exists() and submitted(stack, out))
            first.kill()
            first.wait()
            (given_up,) = (each for each in submitted(stack, out) if each.model == "gives_up")
            assert stack.cli("submissions", "cancel", given_up.id, token=token).returncode == 0
            write_files(folder, {f"{problem}/mends.cpp": ADDER, f"{problem}/gives_up.cpp": ADDER})
            second = running.enter_context(subprocess.Popen(command, env=env))
            running.callback(second.kill)
            eventually(lambda: len(submitted(stack, out)) == 4)
        assert second.wait(120) == 0
    assert boards(stack, out) == [{"mends": (100, 0), "gives_up": (0, 1)}] * 2


def test_refused_file_counts_0_and_one_for_an_unknown_problem_does_not(stack, new_problem, tmp_path):
    problem, out = new_problem(), tmp_path / "out"
    files = {"sum/m.cpp": ADDER, f"{problem}/m.cpp": "x" * (3 << 20), "nowhere/m.cpp": ADDER}
    folder = write_files(tmp_path / "all", files | {f"{problem}/vast.cpp": "x" * (50 << 20)})
    for chosen in ((), (), ("--problem", "sum")):
        done = stack.cli("batch", folder, "--out", out, *chosen)
        assert (done.returncode, len(submitted(stack, out))) == (0 if chosen else 1, 3)
        assert chosen or "vast.cpp counts 0: the body is larger" in done.stderr
        assert results(out)[f"{problem}/m.cpp"]["score"] == "0.000"
    assert boards(stack, out) == [{"m": (50, 0), "vast": (0, 0)}] * 2


@pytest.mark.long
def test_batch_accepts_research_optimization_and_paper_solutions(stack, tmp_path):
    stack.load(write_task(tmp_path / "guessing"))
    stack.load(challenge.write_problem(tmp_path / "largest"))
    files = {
        "guessing/m.py": solving("return 30"),
        "largest/m.py": challenge.solver(),
        "example-scheduler/m.patch": (ROOT / "examples/paper/patches/example-scheduler/overfits.patch").read_text(),
    }
    folder = write_files(tmp_path / "all", files)
    done = stack.cli("batch", folder, "--out", tmp_path / "out", "--kind", "all", "--json")
    assert done.returncode == 0, done.stderr
    (row,) = json.loads(done.stdout)["items"]
    assert (row["problems"], row["pass_at_1"]["value"]) == (
        3,
        pytest.approx(2 / 3),
    )  # the patch wins only in development


def test_json_file_is_a_solution_only_to_a_task_that_takes_json(stack, tmp_path):
    evaluator = 'print(open("/work/execution_env/solution_env/solution.json").read())'
    stack.load(write_task(tmp_path / "takes-json", "runtime: {language: json}", {"evaluator.py": evaluator}))
    files = {"takes-json/m.json": "12", "sum/m.cpp": ADDER, "sum/m.json": '{"tokens": 5}'}
    process = stack.cli("batch", write_files(tmp_path / "solutions", files), "--out", tmp_path / "out")
    assert process.returncode == 0, process.stderr
    with (tmp_path / "out/results.csv").open() as file:
        scores = {row["solution"]: float(row["score"]) for row in csv.DictReader(file)}
    assert scores == {"sum/m.cpp": 100, "takes-json/m.json": 12}


def test_unusable_files_do_not_stop_the_batch(stack, tmp_path):
    folder = write_files(tmp_path / "all", {"sum/m.cpp": ADDER, "sum/\udcff.cpp": ADDER, "example-queue/m.patch": "?"})
    (folder / "sum/dangling.cpp").symlink_to("nothing")
    done = stack.cli("batch", folder, "--out", tmp_path / "out", token=stack.new_token())
    assert "2 files are not solutions" in done.stderr and "only an operator" in done.stderr
    assert [row["status"] for row in results(tmp_path / "out").values()] == ["skipped", "success"]


def test_two_files_of_one_attempt_are_refused(stack, tmp_path):
    folder = write_files(tmp_path / "all", {"sum/m.cpp": ADDER, "sum/m_0.cpp": ADDER})
    assert "both attempt 0 of m" in stack.cli("batch", folder, "--out", tmp_path / "out").stderr
