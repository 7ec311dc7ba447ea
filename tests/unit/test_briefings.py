"""What a briefing says about a workspace's files, and that tools/check_prompts.py notices when it is untrue."""

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from fjudge.environments.spec import IMAGE
from fjudge.kinds.research.kind import RESEARCH
from fjudge.records import Blob, Bucket
from fjudge.workspaces.mentions import mentioned_paths
from tests.support.problems import ROOT
from tests.support.tasks import write_task
from tools import check_prompts

HOME = "/work/research/arena"
DATA = Blob.of_bytes(Bucket.PUBLIC, b"data")
STATEMENT = """Read `resources/rules.txt` and maps/small.json. Write /app/solution.py, starting from **/app/bot.py**.
The cases are in resources/answers.txt and /app/input/big.csv. Send it with `bash /app/submit.sh`."""
FILES = {
    "readme": STATEMENT,
    "resources/rules.txt": "rules",
    "resources/maps/small.json": "{}",
    "resources/answers.txt": "answers",
    "harbor/app/bot.py": "pass",
}


@pytest.fixture
def load(tmp_path):
    def load_task(files=FILES, config="judge: {public: [resources/rules.txt, resources/maps]}\n", requires=None):
        return RESEARCH.load("research/arena", write_task(tmp_path / "arena", config, files, requires), ()).problem

    return load_task


def faults(problem, briefing=None, layout=None):
    layout = layout or check_prompts.layout_of(problem)
    return list(check_prompts.faults(problem, briefing or RESEARCH.briefing(problem), layout))


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("See `a/b.py`, (notes.md) and **/app/run.sh**.", ["a/b.py", "notes.md", "/app/run.sh"]),
        ("in `engine/`, testdata/1.in or ../common/world.h.", ["engine/", "testdata/1.in", "../common/world.h"]),
        ("![](./images/a1.png) twice.txt twice.txt", ["./images/a1.png", "twice.txt"]),
        ("https://example.org/a/tools.zip #include <bits/stdc++.h> path/to/kernel.py src/**/one.txt", []),
        ("np.sum, System.out.flush(), reply.json(), box.h(), r.h, and/or, 1/2, n/2.5, POST /search", []),
        ("a/" * 500_000 + "x.py " + "<" * 500_000, []),
    ],
    ids=range(6),
)
def test_paths_are_told_from_other_words(text, paths):
    assert mentioned_paths(text) == paths


def test_briefing_lists_the_files_and_accounts_for_each_that_the_statement_names(load):
    problem = load()
    assert RESEARCH.briefing(problem).partition("They are read-only:\n")[2].splitlines() == [
        f"- {HOME}/harbor/app/bot.py",
        f"- {HOME}/readme",
        f"- {HOME}/resources/maps/small.json",
        f"- {HOME}/resources/rules.txt",
        "You can edit these copies:",
        "- /work/bot.py",
        "These links lead to them:",
        f"- /work/resources -> {HOME}/resources",
        "/app is another name for /work.",
        "The statement names some of them by other paths:",
        f"- `maps/small.json` is {HOME}/resources/maps/small.json",
        "The statement also names these, which you are not given: "
        "`resources/answers.txt`, `/app/input/big.csv`, `/app/submit.sh`.",
        "Ignore what it says about submitting with a script, and about that script's feedback.",
    ]
    assert faults(problem) == []


@pytest.mark.parametrize("bucket", [Bucket.PUBLIC, Bucket.HIDDEN])
def test_attached_input_is_linked_at_its_path_only_if_it_is_public(load, bucket):
    problem = replace(load(), attached={"harbor/app/input/big.csv": Blob.of_bytes(bucket, b"1,2")})
    layout = check_prompts.layout_of(problem)
    assert ("input/big.csv" in layout.links, list(layout.copies)) == (bucket == Bucket.PUBLIC, ["bot.py"])
    assert ("`/app/input/big.csv`" in RESEARCH.briefing(problem)) == (bucket == Bucket.HIDDEN)
    assert faults(problem) == []


def test_tasks_files_do_not_take_each_others_places_in_work(load):
    files = {"harbor/app/research/a.txt": "1", "harbor/app/resources/b.txt": "2", "research/c.txt": "3"}
    layout = check_prompts.layout_of(load(FILES | files, "judge: {public: [research, resources/maps]}\n"))
    assert (sorted(layout.copies), layout.links) == (["bot.py", "resources/b.txt"], {})


def test_briefing_does_not_deny_what_an_image_or_an_archive_may_hold(load):
    image = Blob.of_bytes(Bucket.ENVIRONMENTS, b"image")
    problem = replace(load(), attached={IMAGE: image, "source.tar.gz": DATA})
    briefing = RESEARCH.briefing(problem)
    assert "not given, unless the task's image or an archive above has them: " in briefing
    assert check_prompts.layout_of(problem).work_alias is None and "`/app/bot.py` is /work/bot.py" in briefing
    assert faults(problem) == []


def test_long_lists_are_cut_short(load):
    statement = " ".join(f"absent{number}.txt" for number in range(1000))
    problem = replace(load(), statement=statement, attached={f"deep/er/{number}.bin": DATA for number in range(1000)})
    briefing = RESEARCH.briefing(problem)
    assert f"- {HOME}/readme\n" in briefing and "\n- and 964 more\n" in briefing and ", and 960 more." in briefing
    assert len(briefing) < 4000


@pytest.mark.parametrize(("requires", "warns"), [(["NumPy>=1"], False), (["numpy-groupies"], True)])
def test_briefing_warns_if_the_evaluation_may_lack_numpy(load, requires, warns):
    assert ("the evaluation may lack it" in RESEARCH.briefing(load(requires=requires))) == warns


def test_check_finds_each_kind_of_fault(load):
    problem = load()
    briefing, layout = RESEARCH.briefing(problem), check_prompts.layout_of(problem)
    assert faults(problem, layout=replace(layout, work_alias=None)) == ["promised: /app/bot.py"]
    assert faults(problem, briefing.replace("`/app/submit.sh`", "")) == ["promised: /app/submit.sh"]
    assert faults(problem, f"{briefing}\nSee {HOME}/common.") == [f"misplaced: {HOME}/common"]
    assert faults(problem, briefing.replace("given:", "given: `rules.txt`,")) == ["denied: rules.txt"]
    assert faults(problem, briefing.replace(f"- {HOME}/readme\n", "")) == [f"unlisted: {HOME}/readme"]
    leaky = replace(layout, files=layout.files | {"arena/readme": problem.files["arena/hidden.txt"]})
    assert faults(problem, layout=leaky) == ["exposed: arena/readme"]
    assert list(check_prompts.copies_of_hidden_files(load(FILES | {"resources/rules.txt": "answers"}))) == [
        "note: arena/resources/rules.txt has the content of arena/resources/answers.txt"
    ]


def test_examples_prompts_agree_with_their_workspaces(tmp_path):
    result = CliRunner().invoke(
        check_prompts.main, [str(ROOT / "examples" / kind) for kind in ("algorithmic", "research")]
    )
    assert result.exit_code == 0, result.output
    assert "holds no problem" in CliRunner().invoke(check_prompts.main, [str(tmp_path)]).output
