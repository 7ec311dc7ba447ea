"""What an agent can and cannot do in its workspace."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.problems import ADDER
from tests.support.tasks import SECRET, solving, write_task


def test_files_persist_between_calls_and_variables_do_not(play):
    player = play()
    assert player("write_file", path="src/a.cpp", content=ADDER).text == f"wrote {len(ADDER)} bytes to src/a.cpp"
    assert player.bash("g++ -O2 -w src/a.cpp -o /tmp/a; cd /tmp; x=1; nproc") == "1\n\n(exit 0)"
    assert player.bash("echo 2 3 | /tmp/a; pwd; echo x$x >&2") == "5\n/work\nx\n\n(exit 0)"
    assert "a.cpp" in player("list_files", recursive=True).text
    assert player("read_file", path="/work/src/a.cpp").text == ADDER
    assert player.bash("ls -A /work /tmp | wc -l") != play().bash("ls -A /work /tmp | wc -l")
    making = "python -c 'import ctypes; exit(ctypes.CDLL(None).shmget(77, 4096, 0o3600) < 0)'"
    assert [player.bash(making) for _ in range(2)] == ["(exit 0)"] * 2
    assert player("todo_write", todos=[{"content": "think", "status": "completed"}]).text == "[x] think"


def test_workspace_has_the_same_compiler_as_the_judge(play, agent):
    version = play().bash("g++ -dumpfullversion").split()[0]
    assert agent.wait(agent.submit("algorithmic/sum", ADDER).id).toolchain.startswith(f"g++ {version} ")


def test_sanitizers_and_deep_recursion_work(play):
    player = play()
    player(
        "write_file", path="a.cpp", content="int f(int n) { return n ? f(n - 1) : 0; } int main() { return f(600000); }"
    )
    assert player.bash("g++ -fsanitize=address,undefined a.cpp && ./a.out") == "(exit 0)"


def test_long_output_is_truncated_with_a_notice(play):
    player = play()
    player("write_file", path="long", content="a" + "é" * 30_000)
    first = player("read_file", path="long")
    assert first.text == "a" + "é" * 24_999 + "\n[cut at 50 KB; the rest starts at offset 49999]"
    assert player("read_file", path="long", offset=49_999).text == "é" * 5001
    text = player.bash("seq 100000; printf '\\0\\377'")
    assert text.startswith("1\n2\n") and "bytes left out]" in text and text.endswith("100000\n\ufffd\ufffd\n\n(exit 0)")


@pytest.mark.quiet
def test_limits_stop_the_command_and_not_the_episode(play):
    player = play()
    assert player.bash("echo so far; sleep 99", timeout=0.5).endswith("(stopped at the time limit of 0.5 s)")
    assert player.bash("yes").endswith("(stopped at the output limit of 64 MiB)")
    assert "memory limit of 2048 MiB" in player.bash("python -c 'x = b\"1\" * (3 << 30); sum(x)'")
    assert "File size limit exceeded" in player.bash("truncate -s 4097M big; true")
    player.bash("chmod 0 /work; kill -9 -1; kill -9 $$")
    assert player.bash("rm -f big; echo alive") == "alive\n\n(exit 0)"


def test_paths_and_links_are_resolved_in_the_jail(stack, play, tmp_path):
    player, secret = play(), stack.data / "admin.token"
    player.bash(f"ln -s {secret} link; ln -s {tmp_path} out; mkfifo pipe; touch empty")
    for path in ("link", str(secret), f"../../..{secret}", f"/proc/1/root{secret}", "pipe", ".", "/dev/zero"):
        assert player("read_file", path=path).is_error
        assert player("submit", path=path).text.endswith("the episode goes on.")
    assert "empty" in player("submit", path="empty").text
    for path in ("out/made", "/task/statement.txt", "/usr/bin/made"):
        assert player("write_file", path=path, content="x").is_error
    assert (list(tmp_path.iterdir()), player.now().state) == ([], "open")
    assert (
        player.bash("find /task /work /tmp -path ~ -prune -o -type f -print; env | grep FJUDGE")
        == "/task/statement.txt\n/work/empty\n\n(exit 1)"
    )


def test_research_workspace_has_the_environment_and_only_public_files(stack, play, tmp_path):
    files = {"resources/sample.py": "", "resources/answers.txt": SECRET}
    task = stack.load(write_task(tmp_path / "studio", "judge:\n  public: [resources/sample.py]\n", files, requires=[]))
    player = play(task)
    assert "/work/research/studio" in player.started.prompt
    found = player.bash("python -c 'import sample' && which python; cd research/studio; find . -type f | sort").split()
    assert found == ["/tmp/home/.venv/bin/python", "./readme", "./resources/sample.py", "(exit", "0)"]
    player("write_file", path="mine.py", content=solving("return 42"))
    result = player("submit", path="mine.py")
    assert (result.reward, SECRET in str(result)) == (0.42, False)


def test_concurrent_calls_execute_one_at_a_time(play):
    player = play()
    with ThreadPoolExecutor(8) as threads:
        counts = threads.map(player.bash, ["mkdir lock && echo >> n && wc -l < n; rmdir lock"] * 8)
    assert sorted(counts) == [f"{n}\n\n(exit 0)" for n in range(1, 9)]


def test_command_that_sleeps_holds_up_neither_other_episodes_nor_judging(stack, play, agent):
    sleepers = [play() for _ in range(3)]
    for sleeper in sleepers:
        sleeper.bash("true")
        agent.request(dict, "POST", f"episodes/{sleeper.id}/calls", {"tool": "bash", "input": {"command": "sleep 110"}})
    assert play().bash("echo here").startswith("here")
    assert agent.wait(agent.submit("algorithmic/sum", ADDER).id).score == 100
    assert [agent.transcript(sleeper.id)[1][-1].result for sleeper in sleepers] == [None] * 3


@pytest.mark.parametrize(("network", "access", "interfaces"), [(None, "allowlist", 1), (True, "open", 2)])
def test_egress_reaches_the_index_and_not_the_judge(stack, index, play, request, network, access, interfaces):
    """The other egress tests are in test_network.py and tests/sandbox, where they have their own network namespaces."""
    if network:
        request.getfixturevalue("networking")
    player = play(network=network)
    assert player.started.network_access == access
    probe = f"for port in {index.server_port} {stack.port}; do (: </dev/tcp/127.0.0.1/$port) 2>&- && echo $port; done"
    probe += "; ls /sys/class/net | wc -l"
    assert player.bash(probe) == f"{index.server_port}\n{interfaces}\n\n(exit 0)"
    assert play(network=False).bash(probe) == "1\n\n(exit 0)"
    fetch = "curl -sS --noproxy '' "
    assert player.bash(f"{fetch} {index.url}/{(name := index.publish())}/").count(f"{name}-1.0") == 2
    if access == "allowlist":
        assert "not on this workspace's allowlist" in player.bash(f"{fetch} http://127.0.0.1:{stack.port}/metrics")
