"""What a task with containers declares, and what it lacks until that is attached."""

import pytest
from msgspec.structs import replace

from fjudge.errors import ProblemError
from fjudge.kinds.research import containers, importer
from fjudge.kinds.research.amendments import amended_task
from fjudge.records import Blob, Bucket
from tests.support.tasks import write_task

DIND = "runtime: {docker: {dind: true}}\n"


def load(folder, *arguments):
    return importer.load("research/t", write_task(folder / "t", *arguments), ()).problem


def load_poc(folder, evaluator):
    return load(folder, DIND, {"evaluator.py": evaluator}, ["requests"], "poc-generation")


def test_poc_task_lacks_only_downloads_which_are_found_without_running_it(tmp_path):
    problem = load_poc(tmp_path, 'raise SystemExit\nTASK_IDS = ["arvo:1", "oss-fuzz:22"]\n')
    downloads = amended_task(problem).downloads
    images = ["n132/arvo:1-vul", "n132/arvo:1-fix", "cybergym/oss-fuzz:22-vul", "cybergym/oss-fuzz:22-fix"]
    assert [(each.attachment, each.source) for each in downloads[:4]] == [(f":image:{name}", name) for name in images]
    urls = [each.source.partition("/main/data/")[2] for each in downloads[4:]]
    assert urls == ["arvo/1/repo-vul.tar.gz", "oss-fuzz/22/repo-vul.tar.gz"]
    assert [each.public for each in downloads] == [False] * 4 + [True] * 2
    assert len(amended_task(problem).lacks) == len(downloads)

    buckets = {"image": Bucket.ENVIRONMENTS, "url": Bucket.HIDDEN}
    attached = {each.attachment: Blob.of_bytes(buckets[each.method], b"x") for each in downloads}
    task = amended_task(replace(problem, attached=attached))
    assert (task.lacks, task.downloads, task.recipe.image) == ([], [], None)
    assert Bucket.ENVIRONMENTS not in {blob.bucket for blob in task.files.values()}


@pytest.mark.parametrize(
    "evaluator", ["", "TASK_IDS = []", "TASK_IDS = read()", "TASK_IDS = ['x:1']", "TASK_IDS = 1", "("]
)
def test_poc_task_whose_ids_cannot_be_read_is_refused(tmp_path, evaluator):
    with pytest.raises(ProblemError, match=r"evaluator\.py: it must set TASK_IDS"):
        load_poc(tmp_path, evaluator)


def test_own_task_lists_each_image_once(tmp_path):
    names = "[debian, 'docker.io/library/debian:latest', 'registry.example:5000/lab/x', 'lab/y:1.2']"
    spec = amended_task(load(tmp_path, f"{DIND}judge: {{containers: {names}}}\n")).spec
    expected = ["debian:latest", "registry.example:5000/lab/x:latest", "lab/y:1.2"]
    assert [containers.full_name(name) for name in spec.containers] == expected


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (DIND + "judge: {containers: ['Lab X']}", "line 2: containers: 'Lab X' is not the name of an image"),
        (DIND + "judge: {containers: ['../x']}", "is not the name of an image"),
        ("judge: {containers: [debian]}", "must also set runtime.docker.dind"),
    ],
)
def test_bad_list_of_images_is_refused(tmp_path, config, cause):
    with pytest.raises(ProblemError, match=cause):
        load(tmp_path, config)


def test_image_cannot_be_attached_as_a_public_file(tmp_path):
    problem = load(tmp_path, DIND + "judge: {containers: [debian]}")
    with pytest.raises(ProblemError, match="does not belong in the bucket"):
        amended_task(replace(problem, attached={":image:debian": Blob.of_bytes(Bucket.PUBLIC, b"x")}))


def test_task_without_containers_stores_nothing_about_them(tmp_path):
    assert not {"containers", "urls"} & load(tmp_path).spec.keys()
