"""What `proxy/docker.py` asks of the worker: one line of JSON, which for `Copy` is followed by the file's content."""

from typing import Annotated

from msgspec import Meta, Struct

_Text = Annotated[str, Meta(pattern=r"^[^\x00]*$")]


class _Request(Struct, frozen=True, kw_only=True, tag_field="verb", tag=str.lower):
    pass


class Inspect(_Request, frozen=True):
    name: str  # of an image or a container


class Pull(_Request, frozen=True):
    image: str


class Create(_Request, frozen=True):
    image: str
    command: list[_Text]
    name: str | None
    entrypoint: _Text | None
    workdir: _Text | None
    env: list[_Text]  # each is NAME=VALUE
    rm: bool  # remove the container once it has ended


class Run(Create, frozen=True):
    """Create a container, and start it."""


class Copy(_Request, frozen=True):
    container: str
    destination: _Text
    file_name: _Text  # the file's name, if the destination is a folder
    size: Annotated[int, Meta(ge=0)]
    executable: bool


class Start(_Request, frozen=True):
    container: str


class Kill(_Request, frozen=True):
    container: str


class Remove(_Request, frozen=True):
    container: str
    force: bool


class Unsupported(_Request, frozen=True):
    cause: str


Request = Inspect | Pull | Create | Run | Copy | Start | Kill | Remove | Unsupported
