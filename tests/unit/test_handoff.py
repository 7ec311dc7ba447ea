"""Handing files to another worker on the same host."""

import errno
import os
import shutil

import pytest

from fjudge.worker import handoff
from fjudge.worker.cache import Cache
from fjudge.worker.handoff import Handoff, MissingOffer
from tests.support.stack import eventually


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "handoff"


@pytest.fixture
def made(tmp_path):
    def make(content=b"abc"):
        (tmp_path / "made").write_bytes(content)
        (tmp_path / "made").chmod(0o755)
        return tmp_path / "made"

    return make


@pytest.fixture
def take(folder, tmp_path):
    def take_as_another_worker(offer):
        (tmp_path / "taken").unlink(missing_ok=True)
        Handoff(folder, 0).take(offer, tmp_path / "taken")
        assert os.access(tmp_path / "taken", os.X_OK)
        return (tmp_path / "taken").read_bytes()

    return take_as_another_worker


def test_offer_can_be_taken_again_and_again_even_without_links(folder, made, take, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    offer = Handoff(folder, 100).offer(made())
    assert [take(offer), take(offer)] == [b"abc"] * 2
    monkeypatch.setattr(os, "link", refuse)
    assert take(offer) == b"abc"


def swap_for(make):
    def swap(path):
        make(path.rename(path.with_name("real")), path)

    return swap


@pytest.mark.parametrize(
    "harm",
    [
        os.unlink,
        lambda path: shutil.rmtree(path.parent),
        lambda path: path.write_bytes(b"xyz"),
        lambda path: path.chmod(0o600),
        swap_for(shutil.copy2),
        swap_for(os.symlink),
        swap_for(lambda _, path: os.mkfifo(path)),
    ],
    ids=["deleted", "folder deleted", "rewritten", "mode", "replaced", "symlink", "pipe"],
)
def test_changed_offer_is_missing_and_its_taker_then_asks_for_the_store(folder, made, tmp_path, harm):
    offer, taker = Handoff(folder, 100).offer(made()), Handoff(folder, 0)
    assert taker.identity()
    harm(folder / offer)
    with pytest.raises(MissingOffer):
        taker.take(offer, tmp_path / "taken")
    assert taker.identity() is None


def test_offer_does_not_outlast_a_reboot_which_may_have_lost_its_content(folder, made, take, monkeypatch):
    offer = Handoff(folder, 100).offer(made())
    monkeypatch.setattr(handoff, "_boot_id", lambda: "another")
    with pytest.raises(MissingOffer):
        take(offer)


def test_full_folder_drops_only_what_has_been_taken(folder, made, take):
    giver = Handoff(folder, 6)
    waiting, taken = giver.offer(made()), giver.offer(made())
    declined = made()
    assert giver.offer(declined) is None
    assert declined.exists()
    offered_ns = (folder / taken).stat().st_ctime_ns
    eventually(lambda: take(taken) and (folder / taken).stat().st_ctime_ns != offered_ns)  # files' clocks are coarse
    newest = giver.offer(made())
    assert set(os.listdir(folder)) == {waiting, newest}


def test_expired_offers_are_removed_even_across_a_restart(folder, made, monkeypatch):
    Handoff(folder, 100).offer(made())
    monkeypatch.setattr(handoff, "_KEEP_S", -60)
    restarted = Handoff(folder, 100)
    newest = restarted.offer(made())
    assert os.listdir(folder) == [newest]
    restarted.remove_expired()
    assert os.listdir(folder) == []


def test_folder_that_other_users_can_enter_is_not_used(folder):
    Handoff(folder, 100)
    folder.chmod(0o755)
    assert Handoff(folder, 100).identity() is None


def test_job_offers_a_file_only_to_its_own_folder_and_a_full_disk_clears_that(folder, made, tmp_path):
    cache = Cache(None, tmp_path / "cache", 0, Handoff(folder, 100))

    def offer_to(identity):
        with cache.for_job(handoff=identity) as files:
            return files.offer(made())

    assert offer_to(None) is None
    assert offer_to(Handoff(tmp_path / "elsewhere", 0).identity()) is None
    assert [offer_to(Handoff(folder, 0).identity())] == os.listdir(folder)
    cache.free_disk()
    assert os.listdir(folder) == []
