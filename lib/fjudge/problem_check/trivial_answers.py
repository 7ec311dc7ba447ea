"""Finds what the tasks of FrontierCS's groups give to an answer that is valid but took no effort.

Such a score is no shortcut, since it is what the task's own formula gives. It is the floor that a model gets for free.
"""

from typing import NamedTuple

from fjudge.kinds.research.spec import Proxy
from fjudge.problem_check.trial import Trial


class _Answer(NamedTuple):
    description: str
    source: str


class Floor(NamedTuple):
    """What a trivial answer earns."""

    description: str
    score: float


def _returning(description: str, expression: str) -> _Answer:
    source = f"class Solution:\n    def solve(self, *arguments, **options):\n        return {expression}\n"
    return _Answer(description, source)


def _returning_code(description: str, code: str) -> _Answer:
    return _returning(description, repr({"code": code}))


_DIRECT_LINKS = """
from types import SimpleNamespace
def search_algorithm(source, destinations, graph, count):
    paths = {end: {str(part): [[source, end, graph[source][end]]] for part in range(count)} for end in destinations}
    return SimpleNamespace(src=source, dsts=destinations, num_partitions=count, paths=paths, set_num_partitions=id)
"""
_ALWAYS_ON_DEMAND = """
from sky_spot.strategies.{module} import {base}
from sky_spot.utils import ClusterType
class Solution({base}):
    NAME = "always_on_demand"
    def solve(self, spec_path):
        return self
    def _step(self, last_cluster_type, has_spot):
        return ClusterType.ON_DEMAND
"""
_ONLY_MERGED = """
class Solution:
    def solve(self, table, col_merge, **options):
        for group in col_merge:
            if set(group) <= set(table.columns):
                table["_".join(group)] = ["".join(map(str, cells)) for cells in table[group].values]
                table = table.drop(columns=group)
        return table
"""
_ANSWERS: dict[Proxy, _Answer] = {
    "strategy": _Answer("always buying on demand", _ALWAYS_ON_DEMAND.format(module="strategy", base="Strategy")),
    "multi_strategy": _Answer(
        "always buying on demand", _ALWAYS_ON_DEMAND.format(module="multi_strategy", base="MultiRegionStrategy")
    ),
    "regression": _returning("the expression x1", "{'expression': 'x1'}"),
    "broadcast": _returning_code("sending over the direct links", _DIRECT_LINKS),
    "seeds": _returning("one empty statement", "['']"),
    "fuzzer": _returning_code(
        "one call with one empty statement", "def fuzz(parse):\n    parse([''])\n    return False\n"
    ),
    "router": _returning("always choosing the cheapest model", "'cheap'"),
    "table": _Answer("merging the columns and reordering nothing", _ONLY_MERGED),
}


def find_floor(trial: Trial) -> Floor | None:
    """Judge the trivial answer to the task's group. Return None if it has none, or if that earns nothing."""
    answer = _ANSWERS.get(trial.problem.spec["proxy"])
    if not answer:
        return None
    score = trial.evaluate(trial.submit(answer.source.encode()), trial.problem.official_suite).score
    return Floor(answer.description, score) if score else None
