"""Judges solutions in the real sandbox, with no servers, on small tasks that have FrontierCS's interfaces."""

import asyncio
import dataclasses
import os
import textwrap

import pytest
from msgspec.structs import replace

from fjudge.kinds.research import importer
from fjudge.records import Blob, Bucket
from fjudge_cli.local import LocalJudge


@pytest.fixture(scope="session")
def judge(tmp_path_factory):
    """Return a function that judges a source on the task in a folder.

    `attached` has the paths of an operator's attachments, by name. The other keywords are an operator's settings.
    """
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        pytest.skip("environments cannot be built, because this user cannot open /dev/net/tun")
    local = LocalJudge(tmp_path_factory.mktemp("local"))
    loop = asyncio.new_event_loop()

    def run(folder, source, attached=None, **settings):
        draft = importer.load(f"research/{folder.name}", folder, ())
        blobs, paths = {}, dict(draft.paths)
        for name, path in (attached or {}).items():
            blobs[name] = Blob.of_file(Bucket.ENVIRONMENTS if name.startswith(":image") else Bucket.HIDDEN, path)
            paths[blobs[name]] = path
        problem = replace(draft.problem, settings={"cores": "1"} | settings, attached=blobs)
        evaluation = local.evaluate(
            dataclasses.replace(draft, problem=problem, paths=paths), textwrap.dedent(source).encode(), "hidden"
        )
        return loop.run_until_complete(evaluation)

    yield run
    loop.run_until_complete(loop.shutdown_default_executor())
    loop.close()
