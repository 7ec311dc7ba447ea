"""Takes the place of `docker` in the evaluator's jail. It reads the command line, and the worker does the rest.

The worker's `containers/requests.py` defines the requests. Its reply is a line of three numbers, which are the exit
status and the sizes of stdout and stderr, and then those two.
"""

from __future__ import annotations

import argparse
import json
import os
import socket
import sys
from typing import Any, NoReturn

from . import DOCKER_SOCKET

_DOCKER_FAILED = 125


class _Unsupported(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, add_help=False, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise _Unsupported(message)


def main() -> None:
    try:
        try:
            request = _parse(sys.argv[1:])
        except _Unsupported as error:
            request = {"verb": "unsupported", "cause": f"{ascii(sys.argv[1:])[:1000]}: {error!a}"[:2000]}
        sys.exit(_ask(request))
    except (OSError, ValueError) as error:
        print(f"docker: {error}", file=sys.stderr)
        sys.exit(_DOCKER_FAILED)


def _parse(arguments: list[str]) -> dict[str, Any]:
    if arguments[:1] == ["container"] or arguments[:2] in (["image", "inspect"], ["image", "pull"]):
        arguments = arguments[1:]
    request = vars(_parser().parse_args(arguments))
    if request["verb"] == "cp":
        return _copy_request(request["source"], request["destination"])
    if request["verb"] == "rm":
        request["verb"] = "remove"
    if "env" in request:  # a name with no value takes the caller's, if it has one
        inherited = {name: f"{name}={value}" for name, value in os.environ.items()}
        request["env"] = [inherited.get(entry, entry) for entry in request["env"] if "=" in entry or entry in inherited]
    return request


def _parser() -> _Parser:
    parser = _Parser(prog="docker")
    verbs = parser.add_subparsers(dest="verb", required=True)
    inspect, pull, create, run, copy, start, kill, remove = (
        verbs.add_parser(verb) for verb in ("inspect", "pull", "create", "run", "cp", "start", "kill", "rm")
    )
    inspect.add_argument("name")
    pull.add_argument("-q", "--quiet", action="store_true")
    pull.add_argument("image")
    for verb in (create, run):
        verb.add_argument("--name")
        verb.add_argument("--entrypoint")
        verb.add_argument("-w", "--workdir")
        verb.add_argument("-e", "--env", action="append", default=[])
        verb.add_argument("--network", choices=["none"])
        verb.add_argument("--rm", action="store_true")
        verb.add_argument("image")
        verb.add_argument("command", nargs=argparse.REMAINDER)
    copy.add_argument("source")
    copy.add_argument("destination")
    start.add_argument("-a", "--attach", action="store_true", required=True)
    remove.add_argument("-f", "--force", action="store_true")
    for verb in (start, kill, remove):
        verb.add_argument("container")
    return parser


def _copy_request(source: str, destination: str) -> dict[str, Any]:
    container, colon, path = destination.partition(":")
    if not colon or "/" in container or not os.path.isfile(source):
        raise _Unsupported("cp copies only one existing file, and only into a container")
    status = os.stat(source)
    return {
        "verb": "copy",
        "source": source,
        "container": container,
        "destination": path,
        "file_name": os.path.basename(source),
        "size": status.st_size,
        "executable": bool(status.st_mode & 0o111),
    }


def _ask(request: dict[str, Any]) -> int:
    """Send a request, print the reply's output, and return its exit status."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(DOCKER_SOCKET)
        connection.sendall(json.dumps(request).encode() + b"\n")
        if request.get("size"):
            try:
                with open(request["source"], "rb") as file:
                    connection.sendfile(file, count=request["size"])
                connection.shutdown(socket.SHUT_WR)
            except ConnectionError:  # the worker refused the file, and its reply says why
                pass
        with connection.makefile("rb") as reply:
            status, stdout_bytes, stderr_bytes = map(int, reply.readline().split())
            sys.stdout.buffer.write(reply.read(stdout_bytes))
            sys.stdout.flush()
            sys.stderr.buffer.write(reply.read(stderr_bytes))
    return status
