"""A batch deletes only the boards that it wrote, and only as it left them."""

import json

from fjudge import api
from fjudge.reports.scope import Options
from fjudge_cli.batch import outputs
from fjudge_cli.batch.folder import read_solutions
from fjudge_cli.batch.judging import Row
from tests.support.problems import write_files

PROBLEMS = {
    name: api.Problem(
        id=name, kind=name.split("/")[0], version="v", statement="", limits={}, feedback="", status="ready"
    )
    for name in ("algorithmic/a", "research/r")
}


def write(out, rows=()):
    with outputs.lock_folder(out, None) as state:
        outputs.write_results(out, rows, state, Options(), {})


def test_folder_of_the_first_format_opens_and_keeps_the_users_files(tmp_path):
    own = dict.fromkeys(["leaderboard-algorithmic.tex", "heat-map-gpu-mine.svg"], "mine")
    write_files(tmp_path, own | {"batch.json": '{"name": "old", "harness": null, "format": 1}'})
    for _ in range(2):
        write(tmp_path)
    assert {name: (tmp_path / name).read_text() for name in own} == own
    state = json.loads((tmp_path / "batch.json").read_text())
    assert (state["name"], state["format"]) == ("old", 1)


def test_board_that_is_out_of_date_is_deleted_unless_it_was_edited(tmp_path):
    files = {"algorithmic/a/m.cpp": "x", "research/r/m.py": "x"}
    solutions, _ = read_solutions(write_files(tmp_path / "solutions", files), PROBLEMS)
    out = tmp_path / "out"
    write(out, [Row(solution) for solution in solutions])
    assert (out / "leaderboard-research.md").exists()
    (out / "leaderboard-research.tex").write_text("edited")
    (out / "leaderboard-research.csv").unlink()
    write(out)
    assert [path.name for path in out.glob("*-*") if path.stem != "heat-map"] == ["leaderboard-research.tex"]
