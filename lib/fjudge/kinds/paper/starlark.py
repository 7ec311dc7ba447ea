"""Reads values from a task.star without running it. Starlark's syntax is a subset of Python's."""

import ast
import operator
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fjudge.errors import ProblemError
from fjudge.text import read_text

_UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}
# Each operator, with the types that it is applied to.
_OPERATORS: dict[type[ast.operator], tuple[Callable[[Any, Any], Any], tuple[type, ...]]] = {
    ast.Add: (operator.add, (int, str, list)),
    ast.Sub: (operator.sub, (int,)),
    ast.Mult: (operator.mul, (int,)),
    ast.BitOr: (operator.or_, (dict,)),
}
_MAX_STEPS = 10_000
_MAX_SIZE = 1 << 20


class Call(NamedTuple):
    """A call of a function that is not run."""

    function: str
    arguments: list[Any]  # both the positional ones and the named ones


class Module:
    """A Starlark file's top-level assignments and calls."""

    def __init__(self, path: Path) -> None:
        """Parse the file. Raises ProblemError."""
        self._path = path
        try:
            self._statements = ast.parse(read_text(path)).body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise ProblemError(f"{path}: {error}") from error
        self._steps = 0

    def arguments_of(self, function: str) -> Mapping[str, ast.expr]:
        """Return the named arguments of the file's one call of a function, unevaluated."""
        calls = self._calls_of(function)
        if len(calls) != 1 or calls[0].args or not all(keyword.arg for keyword in calls[0].keywords):
            raise ProblemError(f"{self._path}: it must call {function} once, and name each argument")
        return {str(keyword.arg): keyword.value for keyword in calls[0].keywords}

    def defines(self, name: str) -> bool:
        """Return whether the file itself defines a name, and does not only load it."""
        return any(
            getattr(statement, "name", None) == name or name in map(ast.unparse, getattr(statement, "targets", ()))
            for statement in self._statements
        )

    def evaluate(self, expression: ast.expr) -> Any:
        """Return the value of one of this file's expressions. Raises ProblemError if it is more than arithmetic."""
        self._steps = 0
        try:
            return self._evaluate(expression, self)
        except (LookupError, TypeError, RecursionError) as error:
            where = f"{self._path}:{expression.lineno}"
            raise ProblemError(f"{where}: cannot work out {ast.unparse(expression)[:100]}: {error}") from error

    def _evaluate(self, node: ast.expr | None, module: "Module") -> Any:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise TypeError("it is too long")

        def each(nodes: Iterable[ast.expr | None]) -> list[Any]:
            return [self._evaluate(item, module) for item in nodes]

        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return _UNITS[name] if name in _UNITS else self._evaluate(*module._definition(name))
            case ast.List(items) | ast.Tuple(items):
                return each(items)
            case ast.Dict(keys, values):
                return dict(zip(each(keys), each(values), strict=True))
            case ast.Subscript(container, key):
                return operator.getitem(*each([container, key]))
            case ast.BinOp(left, symbol, right) if type(symbol) in _OPERATORS:
                return _apply(symbol, *each([left, right]))
            case ast.Call(ast.Name(function), arguments, keywords):
                return Call(function, each([*arguments, *(keyword.value for keyword in keywords)]))
        raise TypeError("only constants, lists, dictionaries and arithmetic are supported")

    def _definition(self, name: str) -> tuple[ast.expr, "Module"]:
        """Return the expression that is assigned to a name, and the file that has it."""
        for statement in self._statements:
            match statement:
                case ast.Assign([ast.Name(target)], value) if target == name:
                    return value, self
        for call in self._calls_of("load"):
            label, *names = (getattr(argument, "value", None) for argument in call.args)
            if name in names:
                return Module(self._locate(str(label)))._definition(name)
        raise LookupError(f"{name} is not defined")

    def _locate(self, label: str) -> Path:
        """Find a file that `load` names. `//` is the root of the checkout."""
        for folder in self._path.parents:
            if (path := folder / label.lstrip("/")).is_file():
                return path
        raise LookupError(f"{label} is not in any folder above the task")

    def _calls_of(self, function: str) -> list[ast.Call]:
        expressions = [statement.value for statement in self._statements if isinstance(statement, ast.Expr)]
        return [call for call in expressions if isinstance(call, ast.Call) and getattr(call.func, "id", "") == function]


def _apply(symbol: ast.operator, left: Any, right: Any) -> Any:
    function, types = _OPERATORS[type(symbol)]
    if type(left) not in types or type(left) is not type(right):
        raise TypeError(f"unsupported operands: {type(left).__name__} and {type(right).__name__}")
    result = function(left, right)
    if (result.bit_length() if isinstance(result, int) else len(result)) > _MAX_SIZE:
        raise TypeError("it is too large")
    return result
