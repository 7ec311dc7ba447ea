"""Storing a file as a delta."""

import random

import pytest

from fjudge.errors import TransientError
from fjudge.records import Bucket
from fjudge.worker import deltas
from fjudge_cli import local

BASE = random.Random(0).randbytes(2_000_000)


@pytest.fixture
def files(tmp_path):
    return local._LocalFiles(tmp_path, {})


@pytest.fixture
def store(files, tmp_path):
    async def store_delta(base, content):
        (tmp_path / "made").write_bytes(content)
        return await base.store_delta(tmp_path / "made", files)

    return store_delta


async def test_delta_is_small_and_the_same_whichever_compiler_makes_it(store, files, tmp_path):
    content = BASE[:1000] + b"new code" + BASE[1000:]
    used, new = deltas.Base(Bucket.ARTIFACTS, BASE), deltas.Base(Bucket.ARTIFACTS, BASE)
    await store(used, BASE[::-1])
    delta = await store(used, content)
    assert delta == await store(new, content)
    assert delta.changes.size < 1000
    assert (await deltas.fetch(delta, files, tmp_path / "fetched")).read_bytes() == content


@pytest.mark.parametrize("content", [b"", random.Random(1).randbytes(5_000_000)], ids=["empty", "large"])
async def test_file_that_is_unlike_the_base_is_restored_too(store, files, tmp_path, content):
    delta = await store(deltas.Base(Bucket.ARTIFACTS, BASE), content)
    assert (await deltas.fetch(delta, files, tmp_path / "fetched")).read_bytes() == content


async def test_delta_with_another_base_is_refused(store, files, tmp_path):
    delta = await store(deltas.Base(Bucket.ARTIFACTS, BASE), BASE)
    other = await store(deltas.Base(Bucket.ARTIFACTS, BASE[:-1] + b"?"), BASE)
    with pytest.raises(TransientError, match="does not fit"):
        await deltas.fetch(delta._replace(base=other.base), files, tmp_path / "fetched")
