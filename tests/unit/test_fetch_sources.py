"""Pulling images and downloading files for `problems fetch`, from servers on loopback."""

import base64
import json

import click
import pytest

from fjudge.environments import images
from fjudge_cli.fetch import FetchError, registry, urls
from fjudge_cli.fetch.mirrors import Mirrors
from fjudge_cli.fetch.progress import show_progress
from tests.support.downloads import Registry, Site, digest_of, tar_gz_of

BASE, TOP, OTHER = (tar_gz_of({name: name.encode() * 50}) for name in ("base", "top", "other"))


@pytest.fixture
def meter():
    with show_progress("test") as shown:
        yield shown


@pytest.fixture
def hub():
    with Registry() as running:
        yield running


@pytest.fixture
def pull(hub, meter, tmp_path, monkeypatch):
    """Return a function that pulls an image from `hub`, and returns its archive."""
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text("{}")

    def run(name):
        registry.pull(f"{hub.host}/{name}", tmp_path / "image.tar", tmp_path / "layers", Mirrors({}), meter)
        return tmp_path / "image.tar"

    return run


def test_pull_takes_the_amd64_variant_and_always_gives_the_same_archive(hub, pull, tmp_path):
    hub.publish("lab/x", "1", {"arm64": [OTHER], "amd64": [BASE, TOP, BASE]})
    first = pull("lab/x:1").read_bytes()
    (tmp_path / "unpacked").mkdir()
    images.unpack(tmp_path / "image.tar", tmp_path / "unpacked")
    assert sorted(path.name for path in (tmp_path / "unpacked" / images.ROOT).iterdir()) == ["base", "etc", "top"]
    manifest_digest = json.loads(hub.files["/v2/lab/x/manifests/1"])["manifests"][1]["digest"]
    assert pull(f"lab/x@{manifest_digest}").read_bytes() == first
    assert [hub.count_pulls(layer) for layer in (BASE, TOP, OTHER)] == [1, 1, 0]


def test_shared_layer_is_pulled_once_unless_the_kept_copy_is_damaged(hub, pull, tmp_path):
    hub.publish("lab/x", "1", {"amd64": [BASE, TOP]})
    hub.publish("lab/y", "latest", {"amd64": [BASE, TOP, OTHER]})
    pull("lab/x:1")
    (tmp_path / "layers" / digest_of(TOP).removeprefix("sha256:")).write_bytes(bytes(len(TOP)))
    assert TOP in pull("lab/y").read_bytes()
    assert [hub.count_pulls(layer) for layer in (BASE, TOP, OTHER)] == [1, 2, 1]


@pytest.mark.long
def test_layers_of_other_images_are_kept_only_up_to_a_limit(hub, pull, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_MAX_KEPT_BYTES", 0)
    hub.publish("lab/x", "1", {"amd64": [BASE, TOP]})
    hub.publish("lab/x", "2", {"amd64": [BASE, OTHER]})
    pull("lab/x:1"), pull("lab/x:2")
    kept = [path.read_bytes() for path in (tmp_path / "layers").iterdir()]
    assert (BASE in kept, TOP in kept, OTHER in kept) == (True, False, True)


def test_private_image_needs_the_users_docker_login(hub, pull, tmp_path):
    hub.login = "ada:made-up"
    hub.publish("lab/x", "1", {"amd64": [BASE]})
    with pytest.raises(FetchError, match=r"(?s)UNAUTHORIZED.*docker login"):
        pull("lab/x:1")
    auths = {hub.host: {"auth": base64.b64encode(hub.login.encode()).decode()}}
    (tmp_path / "config.json").write_text(json.dumps({"auths": auths}))
    assert BASE in pull("lab/x:1").read_bytes()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent", "MANIFEST_UNKNOWN"),
        ("arm", "is for linux on arm64"),
        ("others", "no child with platform linux/amd64"),
        ("chart", "not a plain container image"),
        ("altered", "error verifying sha256 checksum"),
        ("longer", "more than the expected size"),
        ("cut", "unexpected EOF"),
        ("huge", "GB of free space"),
    ],
)
def test_unusable_image_is_refused_with_its_cause(hub, pull, tmp_path, name, cause):
    hub.publish("lab/arm", "1", {"arm64": [OTHER]})
    hub.publish("lab/others", "1", {"arm64": [OTHER], "s390x": [OTHER]})
    hub.publish("lab/chart", "1", {"amd64": [OTHER]}, "application/x-chart")
    for repository in ("altered", "longer", "cut", "huge"):
        hub.publish(f"lab/{repository}", "1", {"amd64": [BASE]})
    hub.files[f"/v2/lab/altered/blobs/{digest_of(BASE)}"] = bytes(len(BASE))
    hub.files[f"/v2/lab/longer/blobs/{digest_of(BASE)}"] += bytes(1000)
    hub.cut.add(f"/v2/lab/cut/blobs/{digest_of(BASE)}")
    huge = json.loads(hub.files["/v2/lab/huge/manifests/1"])
    huge["layers"][0]["size"] = 1 << 60
    hub.files["/v2/lab/huge/manifests/1"] = json.dumps(huge).encode()
    with pytest.raises(FetchError, match=cause):
        pull(f"lab/{name}:1")
    assert not (tmp_path / "image.tar").exists() and not hub.count_pulls(OTHER)


def test_url_gives_a_whole_file_or_an_error(meter, tmp_path):
    with Site() as site:
        site.files |= {"/whole": b"content", "/cut": b"content"}
        site.cut.add("/cut")
        urls.download(f"{site.url}/whole", tmp_path / "file", meter)
        assert (tmp_path / "file").read_bytes() == b"content"
        for path, cause in (("/cut", "received 3 bytes, expected 7"), ("/absent", "the server answered 404")):
            with pytest.raises(FetchError, match=cause):
                urls.download(site.url + path, tmp_path / "file", meter)


@pytest.mark.parametrize(
    ("name", "reference", "is_plain_http"),
    [
        ("gcc:13", "mirror.test:5000/hub/library/gcc:13", True),
        ("lab/x:1", "mirror.test:5000/hub/lab/x:1", True),
        ("index.docker.io/lab/x", "mirror.test:5000/hub/lab/x", True),
        ("ghcr.io/lab/x@sha256:00", "other.test/lab/x@sha256:00", False),
        ("localhost/x", "localhost/x", False),
        ("quay.io/lab/x", "quay.io/lab/x", False),
    ],
)
def test_mirror_replaces_an_images_registry(name, reference, is_plain_http):
    mirrors = Mirrors.parse(["docker.io=http://mirror.test:5000/hub/", "GHCR.io=https://other.test"])
    assert mirrors.for_image(name) == (reference, is_plain_http)


def test_mirror_replaces_only_its_own_host_in_a_url():
    mirrors = Mirrors.parse(["data.test=https://mirror.test/files"])
    assert mirrors.for_url("ftp://data.test/a/b.gz?c") == "https://mirror.test/files/a/b.gz?c"
    assert mirrors.for_url("https://data.test.example/data.test") == "https://data.test.example/data.test"


@pytest.mark.parametrize("argument", ["data.test", "data.test=mirror.test", "a=https://ada:secret@b", "a=file:///b"])
def test_malformed_mirror_is_refused(argument):
    with pytest.raises(click.BadParameter, match="expected HOST=URL") as refusal:
        Mirrors.parse([argument])
    assert "secret" not in refusal.value.message
