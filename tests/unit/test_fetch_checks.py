"""What `problems fetch` decides with no server: which downloads to make, and which files are fit to attach."""

import bz2
import gzip
import io
import lzma
import random
import zipfile

import pytest

from fjudge.kinds.base import Download
from fjudge.kinds.registry import kind_of
from fjudge.kinds.research import containers
from fjudge.records import Amendment, Blob, Bucket
from fjudge_cli.amendments import AmendmentDraft
from fjudge_cli.commands.selecting import group_names
from fjudge_cli.fetch import FetchError
from fjudge_cli.fetch.checks import check_data
from fjudge_cli.fetch.planning import Step, plan_steps
from tests.support.downloads import tar_gz_of, tar_of
from tests.support.tasks import write_task

NOISE = random.Random(0).randbytes(3000)
FILES = {"a": NOISE, "b": NOISE}
with zipfile.ZipFile(ZIP := io.BytesIO(), "w") as zipped:
    zipped.writestr("a", NOISE)
STRUCTURED = {
    "d.tar": tar_of(FILES)[:8192],
    "d.TAR.GZ": tar_gz_of(FILES),
    "d.bin.gz": gzip.compress(NOISE),
    "d.bz2": bz2.compress(NOISE),
    "d.xz": lzma.compress(NOISE),
    "d.zip": ZIP.getvalue(),
    "d.json": b'{"a": [1, 2, 3]}',
    "d.jsonl": b'{"a": 1}\n\n{"a": [2, 3, 4, 5]}\n',
    "d.parquet": b"PAR1" + NOISE + b"PAR1",
    "d.csv": b"a,b,c\n10,20000000000000,30\n",
    "quoted.csv": b'a,b\n1,"two\nlines, and more"\n',
    "d.tsv": b"a\tb\tc\n10\t20000000000000\t30\n",
}
NO_DATA = {
    b"": "it is empty",
    b" \n": "it is empty",
    b"\n<!DOCTYPE html>\n<title>Sign in</title>": "it is a web page",
    b'\xef\xbb\xbf<?xml version="1.0"?><!-- proxy --><HTML lang="en">': "it is a web page",
    b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>': "error message",
    b'{"error": "Entry not found"}': "Entry not found",
    b"version https://git-lfs.example/spec/v1\nsize 9\n": "Git LFS pointer",
}


@pytest.fixture
def check(tmp_path):
    def run(name, content):
        (tmp_path / "file").write_bytes(content)
        check_data(name, tmp_path / "file")

    return run


@pytest.mark.parametrize("name", STRUCTURED)
def test_whole_file_passes_and_half_of_it_does_not(check, name):
    check(name, STRUCTURED[name])
    with pytest.raises(FetchError, match=f"{name} is not valid"):
        check(name, STRUCTURED[name][: len(STRUCTURED[name]) // 2])


@pytest.mark.parametrize("name", ["d.csv", "d.tar.gz", "d.json", "d.unknown"])
@pytest.mark.parametrize("content", NO_DATA)
def test_error_page_or_placeholder_is_refused_under_any_name(check, name, content):
    with pytest.raises(FetchError, match=NO_DATA[content]):
        check(name, content)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("d.tar", tar_of(FILES)[:3584], "cut short"),  # exactly between its two members
        ("d.tar.gz", tar_gz_of({}), "holds no file"),
        ("d.tar.gz", gzip.compress(NOISE), "not a whole tar file"),
        ("d.zip", ZIP.getvalue().replace(NOISE[:9], bytes(9)), "a in it is damaged"),
        ("d.csv", b"Not found", "only one line: Not found"),
    ],
    ids=range(5),
)
def test_file_of_the_right_outward_form_is_refused_for_its_content(check, name, content, cause):
    with pytest.raises(FetchError, match=cause):
        check(name, content)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("page.html", b"<html></html>"),
        ("d.csv", b"a;b\r\n1,5;2\r\n3;4"),
        ("d.csv", "name,n\n\u010aafé,1\n".encode("utf-16")),
        ("d.csv", "name,n\ncafé,1\nragged\n".encode("latin-1")),
        ("d.csv", b"a,b\n1," + b"x" * 200_000),
        ("d.tsv", b'a\tb\n"unclosed\t1\n'),
        ("d.json", b'{"a": 1}\n{"a": 2}\n'),
        ("d.json", b'{"error": 0.01}'),
        ("d.xml", b"<!-- c -->" * 400 + b"<data/>"),
    ],
    ids=range(9),
)
def test_unusual_but_real_data_passes(check, name, content):
    assert check(name, content) is None


def load(folder, *arguments, **options):
    problem_id = f"research/{folder.name}"
    return kind_of(problem_id).load(problem_id, write_task(folder, *arguments, **options), ()).problem


def needs(problem):
    return kind_of(problem.id).needs(problem, {})


ARCHIVE = "datasets: [{path: d.tar.gz, target: data, expected_glob: '*.txt'}]\n"
SCRIPTS = {"set_up_env.sh": "true", "download_datasets.sh": "true"}


def test_archive_comes_from_the_set_up_first_and_other_data_from_the_download_script(tmp_path):
    problem = load(tmp_path / "t", ARCHIVE + "judge: {data: [a.csv, /datasets/b.csv]}\n", SCRIPTS)
    assert plan_steps([problem]) == [
        Step("script", ("set_up_env.sh", "download_datasets.sh"), {problem.id: ["d.tar.gz"]}),
        Step("script", ("download_datasets.sh",), {problem.id: ["a.csv", "/datasets/b.csv"]}),
    ]


def test_data_that_no_script_downloads_comes_from_its_repository_or_not_at_all(tmp_path):
    no_script = needs(load(tmp_path / "a", "judge: {data: [a.csv]}\n"))
    assert (no_script.lacks, no_script.downloads) == (["the data set a.csv"], [])
    in_repository = needs(load(tmp_path / "b", files=SCRIPTS, requires=[], project="llm-sql-problem"))
    assert [(each.method, each.source.partition("/problems/")[2]) for each in in_repository.downloads] == [
        ("url", f"llm_sql/large/resources/datasets/{table}.csv") for table in ("PDMX", "credit")
    ]


def test_only_equal_scripts_of_a_known_group_run_once(tmp_path):
    variants = {
        "a": ("ann-bench", ARCHIVE, SCRIPTS),
        "b": ("ann-bench", ARCHIVE, SCRIPTS | {"readme": "Another variant.\n"}),
        "c": ("ann-bench", ARCHIVE, SCRIPTS | {"set_up_env.sh": "false"}),
        "d": ("ann-bench", ARCHIVE + "tag: other\n", SCRIPTS),
        "e": ("unknown", ARCHIVE, SCRIPTS),
        "f": ("unknown", ARCHIVE, SCRIPTS),
    }
    problems = [load(tmp_path / name, config, files, [], group) for name, (group, config, files) in variants.items()]
    assert ["".join(task[-1] for task in step.attachments) for step in plan_steps(problems)] == ["ab", *"cdef"]


def test_containers_downloads_are_lacking_until_attached_and_shared_between_tasks(tmp_path, monkeypatch):
    image = Download(attachment=":image:lab/x:1", method="image", source="lab/x:1")
    file = Download(attachment="/datasets/d.tar", method="url", source="https://data.test/d.tar")
    monkeypatch.setattr(containers, "downloads", lambda spec: [image, file])
    first, second = load(tmp_path / "a"), load(tmp_path / "b")
    assert needs(first).lacks == ["the image lab/x:1", "the data set /datasets/d.tar"]
    second = Amendment(second.id, {file.attachment: Blob.of_bytes(Bucket.HIDDEN, b"d")}).applied_to(second)
    assert [list(step.attachments) for step in plan_steps([first, second])] == [[first.id, second.id], [first.id]]


def test_image_option_takes_a_file_or_a_name_with_a_file(tmp_path):
    documents = {"manifest.json": b'[{"Config": "c", "Layers": []}]', "c": b'{"os": "linux", "architecture": "amd64"}'}
    (path := tmp_path / "build=1.tar").write_bytes(tar_of(documents))
    draft = AmendmentDraft()
    draft.attach_images([str(path), f"lab/x:1={path}", "lab/y="])
    blob = Blob.of_file(Bucket.ENVIRONMENTS, path)
    assert draft.attached == {":image": blob, ":image:lab/x:1": blob, ":image:lab/y": None}


def test_group_is_named_once_and_no_more_widely_than_needed():
    problem_ids = ["research/a", "research/b/x/1", "research/b/y/2", "research/c/x/1", "research/c/x/2", "research/d/1"]
    assert group_names(problem_ids) == {"research/a": 1, "research/b": 2, "research/c/x": 2, "research/d/1": 1}
