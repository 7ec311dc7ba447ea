"""Builds an amendment from the data, image and settings that an operator gives for a problem on the command line."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import click

from fjudge.environments import images
from fjudge.environments.spec import IMAGE, IMAGE_PREFIX
from fjudge.errors import ProblemError
from fjudge.kinds.folders import blob_of
from fjudge.records import Amendment, Blob, Bucket


@dataclass
class AmendmentDraft:
    """An amendment that is not yet tied to a problem. A value of None removes an attachment or a setting."""

    attached: dict[str, Blob | None] = field(default_factory=dict)
    settings: dict[str, str | None] = field(default_factory=dict)
    paths: dict[Blob, Path] = field(default_factory=dict)  # where each attached file is on this host

    @classmethod
    def parse(
        cls,
        *,
        data: Sequence[str] = (),
        public_data: Sequence[str] = (),
        image: Path | None = None,
        settings: Sequence[str] = (),
    ) -> Self:
        """Parse the NAME=PATH arguments in `data` and `public_data`, and the KEY=VALUE arguments in `settings`.

        A PATH that is a folder stands for all its non-empty files. An empty PATH or VALUE removes that name or key.
        """
        draft = cls(settings={key: value or None for key, value in _split_pairs(settings, "KEY=VALUE")})
        for bucket, arguments in ((Bucket.PUBLIC, public_data), (Bucket.HIDDEN, data)):
            for name, path in _split_pairs(arguments, "NAME=PATH, such as resources/sift.tar.gz=./sift.tar.gz"):
                if path:
                    draft._attach_data(name, bucket, Path(path).expanduser())
                else:
                    draft.attached[posixpath.normpath(name)] = None
        if image:
            draft._attach_image(IMAGE, image)
        return draft

    def attach_images(self, arguments: Sequence[str]) -> None:
        """Attach the image of each `FILE` or `NAME=FILE` argument. An empty FILE removes the image of that name."""
        for argument in arguments:
            if "=" not in argument[1:] or os.path.isfile(argument):
                self._attach_image(IMAGE, Path(argument))
                continue
            name, _, path = argument.partition("=")
            if path:
                self._attach_image(IMAGE_PREFIX + name, Path(path).expanduser())
            else:
                self.attached[IMAGE_PREFIX + name] = None

    def for_problem(self, problem_id: str) -> Amendment:
        return Amendment(problem_id, self.attached, self.settings)

    def _attach_image(self, name: str, path: Path) -> None:
        if not path.is_file():
            raise click.BadParameter(f"there is no file {str(path)!r}", param_hint="--image")
        try:
            images.check(path)
        except ProblemError as error:
            raise ProblemError(f"{path}: {error}") from error
        self._attach_file(name, Bucket.ENVIRONMENTS, path)

    def _attach_data(self, name: str, bucket: Bucket, path: Path) -> None:
        if not path.is_dir():
            self._attach_file(name + path.name if name.endswith("/") else name, bucket, path)
            return
        files = [file for file in sorted(path.rglob("*")) if not file.is_dir() and file.stat().st_size]
        if not files:
            raise ProblemError(f"{path}: the folder holds no file to attach (empty files are ignored)")
        for file in files:
            self._attach_file(f"{name}/{file.relative_to(path)}", bucket, file)

    def _attach_file(self, name: str, bucket: Bucket, path: Path) -> None:
        blob = blob_of(bucket, path)
        self.attached[posixpath.normpath(name)] = blob
        self.paths[blob] = path


def _split_pairs(arguments: Sequence[str], expected_form: str) -> list[tuple[str, str]]:
    """Split each argument at its first `=`. `expected_form` is for the error message."""
    pairs = []
    for argument in arguments:
        if "=" not in argument[1:]:
            raise click.UsageError(f"{argument!r} is not of the form {expected_form}")
        key, _, value = argument.partition("=")
        pairs.append((key.strip(), value.strip()))
    return pairs
