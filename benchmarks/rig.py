"""What the measures run on: a stack of their own, problems and sources, plain g++, and a peer judge."""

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


def fresh(source: bytes | str) -> bytes:
    """A program of this folder, or any source, with a content that no judge has cached."""
    content = (PROGRAMS / source).read_bytes() if isinstance(source, str) else source
    return content + f"\n// {uuid.uuid4()}\n".encode()


def timed[T](call: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = call()
    return time.perf_counter() - started, result


def compile_plainly(name: str, binary: Path) -> Path:
    command = [str(toolchain.prefix() / "bin/g++"), "-O2", "-std=gnu++17", str(PROGRAMS / name), "-o", str(binary)]
    subprocess.run(command, check=True)
    return binary


class Judge:
    """A running `fjudge up`."""

    def __init__(self, data: Path, client: Client) -> None:
        self.data = data
        self.client = client

    def add(self, path: Path, only: set[str] | None = None) -> None:
        """Import problems, and wait until their checkers are built."""
        folders = {name: folder for name, folder in find_problems(path).items() if only is None or name in only}
        if errors := [line.error for line in import_all(self.client, folders) if line.error]:
            raise RuntimeError(errors[0])
        for submission in [self.client.submit(name, "int main() {}") for name in folders]:
            while self.client.problem(submission.problem).status == "preparing":
                time.sleep(0.5)
            self.client.cancel(submission.id)
        self.settle()

    def settle(self) -> None:
        while any(problem.status == "preparing" for problem in self.client.problems()):
            time.sleep(0.5)

    def judge(self, problem: str, source: bytes) -> api.Submission:
        return self.client.wait(self.client.submit(f"algorithmic/{problem}", source).id)

    def accept(self, problem: str, source: bytes) -> api.Submission:
        if (result := self.judge(problem, source)).verdict != "accepted":
            raise RuntimeError(f"a right solution was not accepted: {result}")
        return result

    def pid(self, part: str) -> int:
        return int((self.data / "pids" / part).read_text())

    def leased_s(self, *submission_ids: str) -> float:
        """How long these submissions' jobs held cores, from the workers' logs."""
        logs = "".join((self.data / "logs" / f"{name}.log").read_text() for name in ("compiler", "judge"))
        ends, wanted = (json.loads(line) for line in logs.splitlines() if "leased_ms" in line), set(submission_ids)
        return sum(float(end["leased_ms"]) for end in ends if end["submission"] in wanted) / 1000


@dataclass(frozen=True)
class Peer:
    """Any judge that speaks the FrontierCS protocol."""

    http: httpx.Client
    problems: Path | None  # where it reads its problems from, if we may add ours

    def judge(self, problem: str, source: bytes) -> float | None:
        files = {"code": ("solution.cpp", source)}
        sid = (
            self.http.post("/submit", data={"pid": problem, "lang": "cpp"}, files=files)
            .raise_for_status()
            .json()["sid"]
        )
        deadline = time.monotonic() + 3600
        while (result := self.http.get(f"/result/{sid}").json()).get("status") not in ("done", "error"):
            if time.monotonic() > deadline:
                raise TimeoutError(f"the peer has not judged {sid}")
            time.sleep(_PEER_POLL_S)
        return None if result["status"] == "error" else float(result["score"])

    def accept(self, problem: str, source: bytes) -> None:
        """FrontierCS's judge now and then fails a right solution, so that is noted and is not fatal."""
        if (score := self.judge(problem, source)) is None:
            raise RuntimeError(f"the peer could not judge {problem}")
        if score != 100:
            print(f"note: the peer gave a right solution {score:g}", file=sys.stderr)


@dataclass(frozen=True)
class Rig:
    folder: Path
    peer: Peer | None

    @property
    def peer_with_our_problems(self) -> Peer | None:
        return self.peer if self.peer and self.peer.problems else None

    @contextlib.contextmanager
    def up(self, name: str = "data", **settings: str) -> Iterator[Judge]:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        data = self.folder / name
        command = [sys.executable, "-m", "fjudge_cli", "up", "--data", str(data), "--port", str(port)]
        env = {k: v for k, v in os.environ.items() if not (k.startswith("FJUDGE_") and k.endswith(("_URL", "_TOKEN")))}
        env |= {f"FJUDGE_{key}": value for key, value in settings.items()}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            try:
                said = []
                for line in process.stdout or ():
                    if line.startswith("ready "):
                        break
                    said.append(line)
                else:
                    raise RuntimeError("".join(said))
                with Client(line.split()[1], (data / "admin.token").read_text()) as client:
                    yield Judge(data, client)
            finally:
                process.terminate()
                process.communicate()

    def problem(
        self, judge: Judge, name: str, cases: Sequence[tuple[str, str]], time: str = "1s", helper: str = "same_bytes.cc"
    ) -> str:
        """Write a problem and give it to our judge and, with its checker built beforehand, to the peer."""
        name = f"bench-{name}"
        folder = self.folder / "problems" / name
        (folder / "testdata").mkdir(parents=True, exist_ok=True)
        role = "type: interactive\ninteractor" if helper == "answer.cc" else "checker"
        config = f"{role}: {helper}\ntime: {time}\nmemory: 256m\nsubtasks:\n  - n_cases: {len(cases)}\n"
        (folder / "config.yaml").write_text(config)
        (folder / "statement.txt").write_text("A benchmark's problem.\n")
        shutil.copy(PROGRAMS / helper, folder)
        for number, (given, answer) in enumerate(cases, 1):
            (folder / f"testdata/{number}.in").write_text(given)
            (folder / f"testdata/{number}.ans").write_text(answer)
        judge.add(folder)
        if self.peer and self.peer.problems and len(cases[0][0]) < 1000:
            shutil.copytree(folder, self.peer.problems / name, dirs_exist_ok=True)
            compile_plainly(helper, self.peer.problems / name / f"{helper}.bin")
        return name


def sums(*firsts: int) -> list[tuple[str, str]]:
    return [(f"{first} 2\n", f"{first + 2}\n") for first in firsts]
