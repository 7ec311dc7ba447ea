"""The requests that a gateway sends to a workspace worker, and the worker's replies.

A request is sent again until it is answered, and is carried out only once. An episode's requests are numbered: 0 opens
the workspace, and each later one is sent only after the one before it has been answered.
"""

import posixpath

from msgspec import Raw, Struct

from fjudge import api
from fjudge.environments.spec import Environment
from fjudge.messages import Count, Name
from fjudge.records import Blob

QUEUE = "workspace"  # the queue that workspace workers name in their heartbeats
WORK = "/work"  # the folder in which commands start


class WorkspaceLayout(Struct, frozen=True, kw_only=True):
    """The files, limits and environment of a problem's workspace."""

    folder: str  # where `files` appear, read-only; a file with an absolute name appears at that path instead
    files: dict[str, Blob]
    copies: dict[str, str] = {}  # writable copies, by their paths from /work, each with its name in `files`
    links: dict[str, str] = {}  # symbolic links, by their paths from /work, each with its target
    repositories: tuple[str, ...] = ()  # the folders of `copies` that start as git repositories
    work_alias: str | None = None  # a top-level path that leads to /work
    memory_bytes: int
    stack_bytes: int = 8 << 20
    variables: dict[str, str] = {}  # environment variables
    environment: Environment | None = None  # None means a plain Python and the judge's g++

    def mounted_paths(self) -> list[str]:
        """Return the path of each of `files` in the workspace."""
        return [posixpath.join(self.folder, name) for name in self.files]


class OpenRequest(Struct, frozen=True, kw_only=True, tag=True):
    """A request to open an episode's workspace. This is request number 0."""

    episode: Name
    layout: WorkspaceLayout
    network: api.NetworkAccess
    gpu: bool  # whether each `bash` command gets a GPU


class ToolRequest(Struct, frozen=True, kw_only=True, tag=True):
    """A request to call one tool in an episode's workspace."""

    episode: Name
    number: Count
    tool: str
    input: Raw  # the tool's arguments, as a JSON object
    max_submitted_bytes: int  # the size limit for the file that the `submit` tool names


class WorkspaceReply(Struct, frozen=True, kw_only=True):
    """A worker's reply to the request with the same episode and number."""

    worker: Name
    episode: Name
    number: Count
    result: api.ToolResult | None = None
    submitted: bytes | None = None  # for the `submit` tool, the file's content instead of a result
    failure: str | None = None  # why the workspace could not be opened, or was lost
