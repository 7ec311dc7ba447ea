"""Play one episode with an official ORS client: `ors_player.py CLIENT URL TOKEN PROBLEM SOLUTION COMMAND`.

This is a separate program because `openreward` cannot be installed beside `mcp`.
"""

import asyncio
import json
import sys
from pathlib import Path

from ors_clients import connect


async def play(library, url, token, problem, solution, command):
    name = "FrontierCSResearch" if problem.startswith("research/") else "FrontierCSAlgorithmic"
    get = connect(library, url, token)
    environment = get(name)
    tasks = await environment.list_tasks("test")
    place = [task.task_spec["id"] for task in tasks].index(problem)
    assert (await environment.get_task("test", place)).task_spec["id"] == problem
    assert await environment.num_tasks("test") == len(tasks)
    async with environment.session(task=tasks[place]) as session:

        async def text(tool, **arguments):
            return (await session.call_tool(tool, arguments)).blocks[0].text

        seen = {"splits": await environment.list_splits(), "prompt": (await session.get_prompt())[0].text}
        seen["tools"] = [tool.name for tool in await session.list_tools()]
        await text("todo_write", todos=[{"content": "solve", "status": "pending", "priority": "high", "id": "1"}])
        await text("write_file", path="spaces", content=" " * 20_000 + "é\n")
        await text("write_file", path="solution", content=Path(solution).read_text())
        seen |= {"spaces": await text("read_file", path="spaces"), "files": await text("list_files")}
        seen["counted"] = await text("bash", command=command)
        try:
            await text("bash")
        except Exception as error:
            seen["refused"] = type(error).__name__
        last = await session.call_tool("submit", {"path": "solution"})
    print(json.dumps(seen | {"reward": last.reward, "finished": last.finished}))


asyncio.run(play(*sys.argv[1:]))
