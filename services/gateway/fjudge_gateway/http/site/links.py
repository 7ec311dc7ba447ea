"""Builds the addresses of the site's pages."""

from urllib.parse import quote, urlencode

from yarl import URL

from fjudge.kinds.optimization.kind import OPTIMIZATION
from fjudge_gateway.submissions.groups import Group

_PAGE_OF_GROUP = {"entry": "/entries", "run": "/runs", "episode": "/episodes"}


def problem(problem_id: str) -> str:
    """Return a problem's address. An optimisation problem goes by its slug, as on FrontierOR's site."""
    return f"/problems/{quote(problem_id.removeprefix(f'{OPTIMIZATION.name}/'))}"


def problem_file(problem_id: str, name: str) -> str:
    return f"/problems/{quote(problem_id)}/-/files/{quote(name)}"


def standings(round_name: str, track: str = "main") -> str:
    return to("/standings", round=round_name, track=track)


def group(of: Group) -> str:
    if of.kind in _PAGE_OF_GROUP:
        return f"{_PAGE_OF_GROUP[of.kind]}/{of.id}"
    return to("/submissions", batch=of.name) if of.kind == "batch" and of.name else to("/submissions", group=of.id)


def to(path: str, /, **query: object) -> str:
    """Return a path with a query, leaving out parameters that are empty."""
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


def with_query(url: URL, /, **changes: object) -> str:
    """Return the address of a page with some of its query's parameters changed."""
    return to(url.raw_path, **{**url.query, **changes})
