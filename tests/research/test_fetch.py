"""`problems fetch` gets what a task lacks from servers on loopback, and attaches only whole files."""

import signal
import subprocess
import threading
import uuid

import pytest

from fjudge.client import ApiError
from fjudge.kinds.base import Download
from fjudge.kinds.research import containers
from fjudge.records import Blob, Bucket
from fjudge_cli.fetch.fetching import fetch_all
from fjudge_cli.fetch.judge_files import read_manifest
from fjudge_cli.fetch.mirrors import Mirrors
from tests.support.downloads import Registry, Site, digest_of, tar_gz_of
from tests.support.stack import FJUDGE, clean_env, eventually
from tests.support.tasks import IN_PROCESS, solving, write_task

ARCHIVE = "datasets: [{path: d.tar.gz, target: data, expected_glob: '*.txt'}]\n"
TABLE = b"n\n" + b"1\n" * 20


@pytest.fixture
def site():
    with Site() as running:
        yield running


@pytest.fixture
def origin():
    """The host that the tasks name. The site is its mirror, so nothing may reach it."""
    with Site() as running:
        yield running
        assert running.requests == []


@pytest.fixture
def fetch(stack, site, origin, tmp_path):
    def run(selector, **variables):
        env = clean_env(FJUDGE_WORK_DIR=str(tmp_path / "work"), **variables)
        return stack.cli("problems", "fetch", selector, "--mirror", f"{origin.host}={site.url}/copy", env=env)

    return run


@pytest.fixture
def group(tmp_path):
    """The folder of a new group of tasks, in a checkout."""
    return tmp_path / "problems" / f"g{uuid.uuid4().hex[:8]}"


def test_download_script_runs_in_a_jail_and_its_data_is_hidden_unless_the_task_says_otherwise(
    networking, stack, agent, judge, site, origin, fetch, group, tmp_path
):
    script = f"""set -e
        [ ! -e {tmp_path} ] && [ -z "$FJUDGE_TOKEN" ]
        curl -L {origin.url}/raw.csv -o train.csv
        mkdir -p ../../../datasets/big
        python3 -c 'print(open("train.csv").read().replace("1", "2"), end="")' >../../../datasets/big/test.csv
    """
    config = "judge: {data: [train.csv, /datasets/big/test.csv], public: [train.csv]}\n"
    write_task(group, config, {"download_datasets.sh": script})
    task = f"research/{group.name}"
    site.files["/copy/raw.csv"] = TABLE
    assert f"problems fetch {task}\n" in stack.cli("problems", "import", group).stderr

    done = fetch(task)
    assert done.returncode == 0, done.stderr
    assert read_manifest(stack.admin, task).attached == {
        "train.csv": Blob.of_bytes(Bucket.PUBLIC, TABLE),
        "/datasets/big/test.csv": Blob.of_bytes(Bucket.HIDDEN, TABLE.replace(b"1", b"2")),
    }
    assert judge(task, solving("return open('train.csv').read().count('1')")).score == 20
    with pytest.raises(ApiError, match="operator"):
        agent.request(object, "GET", f"manifests/{task}/-/files/hidden.txt")

    again = fetch(task)
    assert (again.returncode, again.stdout, site.requests) == (0, "nothing to fetch\n", ["/copy/raw.csv"])
    assert not stack.admin.problem(task).fetchable


def test_group_downloads_its_archive_once(networking, stack, site, origin, fetch, group):
    set_up = (
        f"[ -f d.tar.gz ] || wget -q -O d.tar.gz ftp://{origin.host}/d.tar.gz\nmkdir data; tar -xf d.tar.gz -C data"
    )
    for variant in "ab":
        write_task(group / variant, ARCHIVE + IN_PROCESS, {"set_up_env.sh": set_up}, [], "ann-bench")
    site.files["/copy/d.tar.gz"] = archive = tar_gz_of({"n.txt": b"7"})
    hints = stack.cli("problems", "import", group.parent).stderr
    assert hints.count("problems fetch") == 1 and f"fetch research/{group.name}    # 2 tasks" in hints
    assert fetch(group.name).returncode == 0
    attached = [read_manifest(stack.admin, f"research/{group.name}/{variant}").attached for variant in "ab"]
    assert attached == [{"d.tar.gz": Blob.of_bytes(Bucket.HIDDEN, archive)}] * 2
    assert site.requests == ["/copy/d.tar.gz"]


def test_bad_download_is_never_attached_and_does_not_stop_the_others(networking, stack, site, origin, fetch, group):
    with Site() as private:
        # Each script, and the error that it gives. The first three ignore their failures.
        cases = {
            "cut": (f"curl {origin.url}/cut -o a.csv; true", "/copy/cut (status 18)"),
            "absent": (f"curl {origin.url}/absent -o a.csv; true", "/copy/absent (status 22)"),
            "private": (f"curl {private.url}/whole -o a.csv; true", f"{private.url}/whole (status 7)"),
            "page": (f"wget {origin.url}/page -O a.csv", "a.csv is not valid: it is a web page"),
            "idle": ("echo 'All done.'", "ended without making it. Its last output:\n    All done."),
            "failing": (f"curl {origin.url}/whole -o a.csv; exit 3", "failed with status 3"),
            "whole": (f"curl {origin.url}/old/whole -o a.csv || wget {origin.url}/whole -O a.csv", ""),
        }
        site.files |= {"/copy/cut": TABLE, "/copy/whole": TABLE, "/copy/page": b"<html>Sign in\n</html>\n"}
        site.cut.add("/copy/cut")
        for name, (script, _) in cases.items():
            write_task(group / name, "judge: {data: [a.csv]}\n", {"download_datasets.sh": script})
        stack.import_problems(group.parent)
        done = fetch(group.name)
    assert (done.returncode, private.requests) == (1, [])
    for name, (_, cause) in cases.items():
        assert cause in done.stderr
        assert bool(stack.admin.problem(f"research/{group.name}/{name}").lacks) == bool(cause)


@pytest.mark.long
def test_set_up_that_downloads_nothing_gives_way_to_the_download_script(networking, stack, site, origin, fetch, group):
    set_up = "mkdir data; tar -xf d.tar.gz -C data"
    download = f"curl -O {origin.url}/d.tar.gz"
    write_task(group / "apart", ARCHIVE, {"set_up_env.sh": set_up, "download_datasets.sh": download})
    write_task(group / "wrong", ARCHIVE, {"set_up_env.sh": f"curl {origin.url}/other -o d.tar.gz; {set_up}"})
    site.files |= {"/copy/d.tar.gz": tar_gz_of({"n.txt": b"7"}), "/copy/other": tar_gz_of({"other.bin": b"7"})}
    stack.import_problems(group.parent)
    assert f"nothing that matches {group.name}/wrong/data/*.txt" in fetch(group.name).stderr
    lacks = [stack.admin.problem(f"research/{group.name}/{name}").lacks for name in ("apart", "wrong")]
    assert lacks == [[], ["the data set d.tar.gz"]]


@pytest.mark.long
def test_script_uses_the_operators_proxy(networking, stack, new_task, site, origin):
    task = new_task("judge: {data: [a.csv]}\n", {"download_datasets.sh": f"wget ftp://{origin.host}/a.csv"})
    site.files[f"ftp://{origin.host}/a.csv"] = TABLE
    done = stack.cli("problems", "fetch", task, env=clean_env(FTP_PROXY=site.url, no_proxy="none.test"))
    assert (done.returncode, stack.admin.problem(task).lacks) == (0, []), done.stderr


@pytest.mark.long
def test_host_that_cannot_run_the_script_says_where_to_run_it(stack, new_task, fetch):
    task = new_task("judge: {data: [a.csv]}\n", {"download_datasets.sh": "true"})
    done = fetch(task, FJUDGE_CORES="9999")
    assert done.returncode == 1 and "FJUDGE_CORES" in done.stderr and "Run the command on one that can" in done.stderr


def test_interrupted_pull_attaches_nothing_and_the_next_one_gets_the_rest(stack, new_task, fetch, tmp_path):
    base, top = tar_gz_of({"base": b"1"}), tar_gz_of({"top": b"2"})
    may_send_top = threading.Event()

    class SlowRegistry(Registry):
        def answer(self, path, headers):
            assert not path.endswith(digest_of(top)) or may_send_top.wait(200)
            return super().answer(path, headers)

        def handle_error(self, *_):  # the interrupted client has gone
            pass

    with SlowRegistry() as hub:
        hub.publish("lab/x", "1", {"amd64": [base, top]})
        tasks = [new_task(f"runtime: {{docker: {{image: '{hub.host}/lab/x:1', gpu: true}}}}\n") for _ in "ab"]
        assert f"problems fetch {tasks[0]}\n" in stack.cli("problems", "show", tasks[0]).stderr
        env = clean_env(FJUDGE_URL=stack.url, FJUDGE_TOKEN=stack.token, FJUDGE_WORK_DIR=str(tmp_path / "work"))
        with subprocess.Popen([*FJUDGE, "problems", "fetch", ",".join(tasks)], env=env) as command:
            kept = tmp_path / "work/fetch-1/layers" / digest_of(base).removeprefix("sha256:")
            eventually(lambda: kept.exists() and kept.read_bytes() == base)
            command.send_signal(signal.SIGINT)
        may_send_top.set()
        assert (command.returncode, read_manifest(stack.admin, tasks[0]).attached) == (1, {})
        assert fetch(",".join(tasks)).returncode == 0
    first, second = (read_manifest(stack.admin, task).attached for task in tasks)
    assert first == second and first[":image"].bucket == Bucket.ENVIRONMENTS
    assert (hub.count_pulls(base), kept.exists()) == (1, False)


def test_file_at_a_url_is_checked_and_hidden_by_default(stack, new_task, site, origin, monkeypatch, tmp_path):
    task = new_task()
    downloads = [Download(attachment=name, method="url", source=f"{origin.url}/{name}") for name in ("a.tgz", "b.tgz")]
    downloads.append(Download(attachment="c.tgz", method="url", source=f"{origin.url}/b.tgz", public=True))
    monkeypatch.setattr(containers, "downloads", lambda spec: downloads)
    monkeypatch.setenv("FJUDGE_WORK_DIR", str(tmp_path))
    archive = tar_gz_of({"n.txt": b"7"})
    site.files |= {"/a.tgz": archive[:-9], "/b.tgz": archive}
    assert not fetch_all(stack.admin, [task], Mirrors({origin.host: site.url}))
    assert read_manifest(stack.admin, task).attached == {
        "b.tgz": Blob.of_bytes(Bucket.HIDDEN, archive),
        "c.tgz": Blob.of_bytes(Bucket.PUBLIC, archive),
    }
