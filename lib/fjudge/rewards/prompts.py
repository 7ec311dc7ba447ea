"""Chooses problems to train or evaluate on, and writes their prompts."""

from collections.abc import Sequence

from fjudge import api
from fjudge.client import Client
from fjudge.errors import JudgeError
from fjudge.rewards.languages import language_of


def select_problems(
    names: str | Sequence[str] = "algorithmic", *, url: str | None = None, token: str | None = None
) -> list[api.Problem]:
    """Return the problems that the names select. A name is an id, or a prefix such as `research` or `research/a`.

    A prefix skips the problems that can give no reward: those that are broken or lacking, or hide their scores.
    Raises JudgeError if a name selects nothing.
    """
    with Client(url, token) as client:
        problems = list(client.problems())
    selected: dict[str, api.Problem] = {}
    for name in [names] if isinstance(names, str) else names:
        prefix = f"{name.rstrip('/')}/"
        matches = [
            problem
            for problem in problems
            if problem.id == name or (problem.id.startswith(prefix) and _can_give_reward(problem))
        ]
        if not matches:
            raise JudgeError(f"{name!r} selects no problem that can be scored; `fjudge problems list` shows them all")
        selected |= {problem.id: problem for problem in matches}
    return list(selected.values())


def prompt_for(problem: api.Problem) -> str:
    """Return a prompt that asks for a solution in one reply, in the form that `find_code` expects."""
    language = language_of(problem)
    sections = [problem.statement.strip()]
    sections += [
        f"## {name.replace('_', ' ').capitalize()}\n\n{problem.about[name].strip()}"
        for name in ("instance_schema", "solution_schema")
        if problem.about.get(name)
    ]
    request = []
    if problem.kind == "algorithmic":
        limits = problem.limits
        request += [
            "Your program talks to an interactor over stdin and stdout; flush after each message."
            if limits["interactive"]
            else "Your program reads stdin and writes stdout.",
            f"Each case allows {limits['time_ms'] / 1000:g} s and {limits['memory_bytes'] / 2**20:g} MiB.",
        ]
    request.append(
        f"End your answer with the whole solution: one {language.name} file, in a ```{language.tags[0]} block."
    )
    return "\n\n".join([*sections, " ".join(request)]) + "\n"


def _can_give_reward(problem: api.Problem) -> bool:
    return problem.status in ("ready", "preparing") and problem.feedback != "none"
