"""What the benchmarks share: a stack of their own, problems and sources, a plain g++, and a peer judge."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx

from fjudge import api
from fjudge.client import Client
from fjudge.kinds.registry import find_problems
from fjudge.programs import toolchain
from fjudge_cli.importing import import_all

PROGRAMS = Path(__file__).parent / "programs"
_PEER_POLL_S = 0.01
_PEER_TIMEOUT_S = 3600


def fresh(source: bytes) -> bytes:
    """Append a random comment to a source, so that no judge has it cached."""
    return source + f"\n// {uuid.uuid4()}\n".encode()


def fresh_program(name: str) -> bytes:
    """Return the source of a program in programs/, with a random comment."""
    return fresh((PROGRAMS / name).read_bytes())


def timed[T](call: Callable[[], T]) -> tuple[float, T]:
    """Call a function. Return the seconds that it took, and its result."""
    started = time.perf_counter()
    result = call()
    return time.perf_counter() - started, result


def seconds_for(call: Callable[[], object]) -> float:
    seconds, _ = timed(call)
    return seconds


def compile_plainly(name: str, binary: Path) -> Path:
    """Compile a program of programs/ by calling g++ directly, without the judge. Return the binary's path."""
    command = [str(toolchain.prefix() / "bin/g++"), "-O2", "-std=gnu++17", str(PROGRAMS / name), "-o", str(binary)]
    subprocess.run(command, check=True)
    return binary


class Judge:
    """A running `fjudge up`."""

    def __init__(self, data: Path, client: Client) -> None:
        self.data = data
        self.client = client

    def import_problems(self, path: Path, only: set[str] | None = None) -> None:
        """Import problems, and wait until their checkers are built."""
        folders = {name: folder for name, folder in find_problems(path).items() if only is None or name in only}
        errors = [imported.error for imported in import_all(self.client, folders) if imported.error]
        if errors:
            raise RuntimeError(errors[0])
        # A waiting submission makes the judge build its problem's checker without delay.
        placeholders = [self.client.submit(name, "int main() {}") for name in folders]
        for submission in placeholders:
            while self.client.problem(submission.problem).status == "preparing":
                time.sleep(0.5)
            self.client.cancel(submission.id)
        while any(problem.status == "preparing" for problem in self.client.problems()):
            time.sleep(0.5)

    def judge(self, problem: str, source: bytes) -> api.Submission:
        return self.client.wait(self.client.submit(f"algorithmic/{problem}", source).id)

    def judge_correct(self, problem: str, source: bytes) -> api.Submission:
        """Judge a solution that is known to be correct, and raise an error unless it is accepted."""
        result = self.judge(problem, source)
        if result.verdict != "accepted":
            raise RuntimeError(f"a correct solution was not accepted: {result}")
        return result

    def pid(self, service: str) -> int:
        return int((self.data / "pids" / service).read_text())

    def leased_s(self, *submission_ids: str, workers: Sequence[str] = ("compiler", "judge")) -> float:
        """Return how long these submissions' jobs held cores, according to the workers' logs."""
        ids = set(submission_ids)
        logs = "".join((self.data / "logs" / f"{name}.log").read_text() for name in workers)
        finished_jobs = (json.loads(line) for line in logs.splitlines() if "leased_ms" in line)
        return sum(float(job["leased_ms"]) for job in finished_jobs if job["submission"] in ids) / 1000


@dataclass(frozen=True)
class Peer:
    """Another judge to compare with. It must speak the FrontierCS protocol."""

    http: httpx.Client
    problems: Path | None  # the folder that it reads problems from, if the benchmark may add its own

    def judge(self, problem: str, source: bytes) -> float | None:
        """Submit a solution and wait for its score. Return None if the peer reports an error."""
        files = {"code": ("solution.cpp", source)}
        response = self.http.post("/submit", data={"pid": problem, "lang": "cpp"}, files=files)
        submission_id = response.raise_for_status().json()["sid"]
        deadline = time.monotonic() + _PEER_TIMEOUT_S
        while True:
            result = self.http.get(f"/result/{submission_id}").json()
            if result.get("status") == "done":
                return float(result["score"])
            if result.get("status") == "error":
                return None
            if time.monotonic() > deadline:
                raise TimeoutError(f"the peer did not judge submission {submission_id} within {_PEER_TIMEOUT_S} s")
            time.sleep(_PEER_POLL_S)

    def judge_correct(self, problem: str, source: bytes) -> None:
        """Judge a correct solution. A low score only prints a note, because FrontierCS's judge sometimes gives one."""
        score = self.judge(problem, source)
        if score is None:
            raise RuntimeError(f"the peer could not judge {problem}")
        if score != 100:
            print(f"note: the peer gave a correct solution a score of {score:g}", file=sys.stderr)


@dataclass(frozen=True)
class Rig:
    """A folder for the benchmarks' stacks, problems and binaries, and what to compare with, if anything."""

    folder: Path
    peer: Peer | None
    other: Path | None = None  # another checkout of this project

    @property
    def peer_with_our_problems(self) -> Peer | None:
        return self.peer if self.peer and self.peer.problems else None

    @contextlib.contextmanager
    def up(self, name: str = "data", *, checkout: Path | None = None, **settings: str) -> Iterator[Judge]:
        """Run `fjudge up` with the data folder `name`, from this checkout unless another is given.

        Settings are named without their FJUDGE_ prefix.
        """
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        data = self.folder / name
        fjudge = [str(checkout.resolve() / "run")] if checkout else [sys.executable, "-m", "fjudge_cli"]
        command = [*fjudge, "up", "--data", str(data), "--port", str(port)]
        env = {key: value for key, value in os.environ.items() if not _points_at_another_stack(key)}
        env["FJUDGE_CHECK_PROBLEMS"] = "off"  # checks would take cores from what is measured
        env |= {f"FJUDGE_{key}": value for key, value in settings.items()}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            try:
                with Client(_wait_for_url(process), (data / "admin.token").read_text()) as client:
                    yield Judge(data, client)
            finally:
                process.terminate()
                process.communicate()

    def add_problem(
        self, judge: Judge, name: str, cases: Sequence[tuple[str, str]], time: str = "1s", helper: str = "same_bytes.cc"
    ) -> str:
        """Write a problem with these (input, answer) cases, import it, and return its name.

        Unless the first input is large, the peer gets a copy too, with the checker or interactor already built.
        """
        name = f"bench-{name}"
        folder = self.folder / "problems" / name
        (folder / "testdata").mkdir(parents=True, exist_ok=True)
        role = "type: interactive\ninteractor" if helper == "answer.cc" else "checker"
        config = f"{role}: {helper}\ntime: {time}\nmemory: 256m\nsubtasks:\n  - n_cases: {len(cases)}\n"
        (folder / "config.yaml").write_text(config)
        (folder / "statement.txt").write_text("A benchmark's problem.\n")
        shutil.copy(PROGRAMS / helper, folder)
        for number, (case_input, answer) in enumerate(cases, 1):
            (folder / f"testdata/{number}.in").write_text(case_input)
            (folder / f"testdata/{number}.ans").write_text(answer)
        judge.import_problems(folder)
        first_input, _ = cases[0]
        if self.peer and self.peer.problems and len(first_input) < 1000:
            shutil.copytree(folder, self.peer.problems / name, dirs_exist_ok=True)
            compile_plainly(helper, self.peer.problems / name / f"{helper}.bin")
        return name

    def first_input(self, problem: str) -> Path:
        return self.folder / "problems" / problem / "testdata/1.in"


def _points_at_another_stack(variable: str) -> bool:
    return variable.startswith("FJUDGE_") and variable.endswith(("_URL", "_TOKEN"))


def _wait_for_url(process: subprocess.Popen[str]) -> str:
    """Read the output of `fjudge up` until it is ready, and return its URL."""
    output = []
    for line in process.stdout or ():
        if line.startswith("ready "):
            return line.split()[1]
        output.append(line)
    raise RuntimeError(f"`fjudge up` exited before it was ready:\n{''.join(output)}")


def sum_cases(*first_terms: int) -> list[tuple[str, str]]:
    """Return an a+b case for each first term. Some of the programs read that term as the amount of work to do."""
    return [(f"{term} 2\n", f"{term + 2}\n") for term in first_terms]
