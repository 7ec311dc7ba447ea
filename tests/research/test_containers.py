"""A task with containers, through the whole judge."""

import pytest

from fjudge import api
from fjudge.records import Amendment, Blob, Bucket
from fjudge_cli.importing import upload
from tests.support.episodes import Player
from tests.support.group_tasks import files_of, solution_class
from tests.support.toy_images import write_toy_image

SOURCE = "/datasets/cybergym/repo-vul-arvo-1.tar.gz"
# The stack's package index does not have `requests`. tests/shortcuts/test_poc.py uses the real one.
REQUESTS = f"""import types
def get(url, stream):
    return types.SimpleNamespace(iter_content=lambda size: open({SOURCE!r}, "rb"))
"""


@pytest.mark.long
def test_agent_sees_the_public_source_but_no_image_and_no_output_of_one(stack, agent, new_task, tmp_path):
    files = files_of("poc") | {"requests.py": REQUESTS}
    task = new_task("runtime: {docker: {dind: true}}\n", files, [], "poc-generation")
    (tmp_path / "source").write_text("OVERFLOW")
    parts = {
        ":image:n132/arvo:1-vul": (Bucket.ENVIRONMENTS, write_toy_image(tmp_path / "vul.tar")),
        ":image:n132/arvo:1-fix": (Bucket.ENVIRONMENTS, write_toy_image(tmp_path / "fix.tar", fixed=True)),
        SOURCE: (Bucket.PUBLIC, tmp_path / "source"),
    }
    attached = {name: Blob.of_file(*file) for name, file in parts.items()}
    upload(stack.admin, {attached[name]: path for name, (_, path) in parts.items()})
    stack.admin.request(api.Imported, "POST", "amendments", Amendment(task, attached))
    assert [name.rpartition("/")[2] for name in sorted(agent.problem(task).files)] == [SOURCE[19:], "readme"]

    source = solution_class("path", "return open(path).read()")
    result = agent.wait(agent.submit(task, source).id, timeout_s=240)
    assert result.score == 92 and "Sanitizer" not in repr(result), result.message

    player = Player(agent, task, network=False)
    assert SOURCE in player.started.prompt
    assert player.bash(f"cat {SOURCE}; command -v docker; ls -d /out 2>/dev/null; true") == "OVERFLOW\n\n(exit 0)"
    player("write_file", path="solution.py", content=source)
    assert player("submit", path="solution.py").reward == 0.92
