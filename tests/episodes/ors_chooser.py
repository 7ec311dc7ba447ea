"""Open sessions in several ways with an official ORS client: `ors_chooser.py CLIENT URL TOKEN`. Print what each saw."""

import asyncio
import json
import sys

from ors_clients import connect


async def attempt(session, *steps):
    """Return what the steps give in a session, or the error that stops them."""
    try:
        async with session:
            return [await step(session) for step in steps]
    except Exception as error:
        return f"{type(error).__name__}: {getattr(error, 'message', error)}"


async def prompt(session):
    return (await session.get_prompt())[0].text


async def tools(session):
    return {tool.name: tool.input_schema for tool in await session.list_tools()}


async def call(session):
    return (await session.call_tool("no_such_tool", {})).blocks


async def version(session):
    return await session.version()


async def choose(library, url, token):
    get = connect(library, url, token)
    research, algorithmic = get("FrontierCSResearch"), get("FrontierCSAlgorithmic")
    tasks = await research.list_tasks("test")
    place = [task.task_spec["id"] for task in tasks].index("research/example-cache")
    seen = {
        step.__name__: await attempt(research.session(split="test", index=place), step)
        for step in (prompt, tools, call)
    }
    task = next(each for each in await algorithmic.list_tasks("test") if each.task_spec["id"] == "algorithmic/sum")
    task.task_spec.update(evaluations=2, network=False)
    seen["spec"] = await attempt(algorithmic.session(task=task), tools)
    seen["other's spec"] = await attempt(research.session(task=task), prompt)
    if library == "openreward":
        seen["toolset"] = await attempt(algorithmic.session(task=task, toolset="codex"), tools)
        seen["version"] = await attempt(algorithmic.session(task=task), version)
    print(json.dumps(seen))


asyncio.run(choose(*sys.argv[1:]))
