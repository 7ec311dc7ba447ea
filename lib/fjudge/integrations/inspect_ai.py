"""Tasks for Inspect, in which a model plays an episode on each problem of a track.

inspect eval fjudge/algorithmic --model PROVIDER/MODEL
"""

from collections.abc import Sequence
from typing import Any

import anyio
from inspect_ai import Task, task
from inspect_ai.agent import AgentState, as_solver, react
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolDef, ToolError, ToolParams

from fjudge import api
from fjudge.client import AsyncClient, JudgeError, Unreachable
from fjudge.integrations.playing import Play, final_submission
from fjudge.rewards import select_problems

_RETRY_S = 600  # how long to wait through an outage, or for the token's quota
_CLOSE_S = 30
_MESSAGE_LIMIT = 400
_MAX_REMINDERS = 3
_METADATA = ("id", "verdict", "score_unbounded", "problem_fault", "network_access")  # of a scored submission
_REMINDER = (
    "Nothing has been submitted yet. Use the tools, and call `submit` with your solution's path when it is ready."
)


@task
def algorithmic(
    problems: str | Sequence[str] = (),
    network: bool | None = False,
    harness: str = "inspect_ai",
    leaderboard: bool = True,
    evaluations: int = 0,
) -> Task:
    """Play algorithmic problems: those that `problems` names by id or prefix, or else all that can be scored."""
    return _track("algorithmic", problems, play_episode(network, harness, leaderboard, evaluations))


@task
def research(
    problems: str | Sequence[str] = (),
    network: bool | None = False,
    harness: str = "inspect_ai",
    leaderboard: bool = True,
    evaluations: int = 0,
) -> Task:
    """Play research tasks: those that `problems` names by id or prefix, or else all that can be scored."""
    return _track("research", problems, play_episode(network, harness, leaderboard, evaluations))


@solver
def play_episode(
    network: bool | None = False, harness: str = "inspect_ai", leaderboard: bool = True, evaluations: int = 0
) -> Solver:
    """Have the model play an episode on the problem whose id is the sample's.

    `network` is False for none, None for the operator's allowlist, and True for the open network.
    """

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        client = AsyncClient(retry_s=_RETRY_S)
        play = Play(client)
        try:
            model = str(state.model) if leaderboard else None
            options = {"model": model, "harness": harness, "network": network, "evaluations": evaluations}
            if episode := await play.start(str(state.sample_id), **options):
                state.messages = [ChatMessageUser(content=episode.prompt or "")]
                state = await _agent(play, episode)(state, generate)
        finally:
            with anyio.move_on_after(_CLOSE_S, shield=True):
                try:
                    await play.close()
                finally:
                    state.store.set(
                        "fjudge", {"episode": play.episode_id, "gave_up": play.gave_up, "fault": play.fault}
                    )
                    await client.close()
        return state

    return solve


@scorer(metrics=[mean(), stderr()])
def episode_reward() -> Scorer:
    """Score an episode from 0 to 1. An agent that has nothing judged earns 0.

    A fault of the judge leaves the episode unscored, unless one of its evaluations has a score. The best of those then
    counts, and the score's metadata has `interrupted`.
    """

    async def score(state: TaskState, target: Target) -> Score:
        played = state.store.get("fjudge") or {}
        metadata = {"episode": played.get("episode")}
        if played.get("gave_up"):
            return Score(value=0.0, explanation="the agent submitted nothing", metadata=metadata)
        try:
            async with AsyncClient(retry_s=_RETRY_S) as client:
                submission = await final_submission(client, played["episode"]) if played.get("episode") else None
                if submission:
                    metadata["interrupted"] = (await client.episode(played["episode"])).interrupted
        except Unreachable as error:
            return Score.unscored(explanation=str(error), metadata=metadata)
        if submission is None:
            cause = played.get("fault") or "the episode had no workspace, or was closed by someone else"
            return Score.unscored(explanation=cause, metadata=metadata)
        metadata |= {name: getattr(submission, name) for name in _METADATA}
        if submission.state != "done":
            return Score.unscored(explanation=submission.message, metadata=metadata)
        if submission.reward is None:
            raise JudgeError(f"{submission.problem} hides its scores from this token: its feedback level is `none`")
        return Score(value=submission.reward, explanation=submission.message, metadata=metadata)

    return score


def _track(kind: str, problems: str | Sequence[str], playing: Solver) -> Task:
    # `-T problems=1,2` arrives as a list, and `-T problems=1` as a number.
    names = [str(name) for name in (problems if isinstance(problems, list | tuple) else [problems])]
    selected = select_problems([name if name.startswith(f"{kind}/") else f"{kind}/{name}" for name in names] or kind)
    return Task(
        dataset=[
            Sample(problem.statement, id=problem.id, metadata={"version": problem.version}) for problem in selected
        ],
        solver=playing,
        scorer=episode_reward(),
        message_limit=_MESSAGE_LIMIT,
    )


def _agent(play: Play, episode: api.Episode) -> Solver:
    """Return a loop that runs until the episode ends, or the model keeps replying with no tool call."""
    reminders = 0

    async def on_continue(state: AgentState) -> bool | str:
        nonlocal reminders
        reminders = 0 if state.output.message.tool_calls else reminders + 1
        if play.ended or reminders > _MAX_REMINDERS:
            return False
        return _REMINDER if reminders else True

    tools = [_tool(play, tool) for tool in episode.tools]
    return as_solver(react(prompt=None, tools=tools, submit=False, on_continue=on_continue))


def _tool(play: Play, tool: api.Tool) -> ToolDef:
    async def execute(**kwargs: Any) -> str:  # Inspect passes arguments through only to this exact signature
        result = await play.call(tool.name, kwargs)
        if result.is_error:
            raise ToolError(result.text)
        return result.text

    parameters = ToolParams.model_validate(tool.input_schema)
    return ToolDef(execute, tool.name, tool.description, parameters, max_output=0)  # the judge cuts output itself
