"""Reads YAML files that people write by hand. Errors name the file, the line and the key."""

import json
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

from fjudge.errors import ProblemError
from fjudge.kinds.data_files import likely_meant
from fjudge.text import read_text

_MAPPING_TAG = "tag:yaml.org,2002:map"
_NULL_TAG = "tag:yaml.org,2002:null"


class Section:
    """A mapping in a YAML file.

    Keys ignore case, and treat `-`, `_` and a space alike. Values stay text, because YAML's own conversions (010 is 8)
    are rarely what the author meant.
    """

    def __init__(self, path: Path, node: yaml.Node) -> None:
        self._path = path
        self._node = node
        self._entries: dict[str, yaml.Node] = {}
        if not isinstance(node, yaml.MappingNode):
            raise self.error(None, "expected lines of the form `key: value`")
        for key, value in node.value:
            name = str(key.value).strip().lower().replace("-", "_").replace(" ", "_")
            repeated = name in self._entries
            self._entries[name] = value  # before raising, so that the error gives the second line
            if repeated:
                raise self.error(name, "given twice")

    @classmethod
    def load(cls, path: Path) -> "Section":
        """Return a file's top-level mapping. Tabs and non-breaking spaces are read as spaces."""
        try:
            node = yaml.compose(read_text(path).replace("\xa0", " ").expandtabs(4), Loader=yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            raise ProblemError(f"{path}{line}: not valid YAML: {error.problem}") from error
        except (yaml.YAMLError, RecursionError) as error:
            raise ProblemError(f"{path}: not valid YAML: {error}") from error
        if node is None:
            raise ProblemError(f"{path}: the file is empty")
        return cls(path, node)

    def __contains__(self, key: str) -> bool:
        """Return whether the key is present and is not null."""
        return key in self._entries and self._entries[key].tag != _NULL_TAG

    def error(self, key: str | None, cause: str) -> ProblemError:
        """Return an error that points at a key, or at the whole section if `key` is None."""
        node = self._entries.get(key or "", self._node)
        prefix = f"{key}: " if key else ""
        return ProblemError(f"{self._path}, line {node.start_mark.line + 1}: {prefix}{cause}")

    def text(self, key: str, default: str | None = None) -> str:
        """Return a key's single value. With no default, the key is required."""
        if key not in self:
            if default is None:
                raise self.error(key, "has no value")
            return default
        if not isinstance(self._entries[key], yaml.ScalarNode):
            raise self.error(key, "expected a single value")
        return str(self._entries[key].value).strip()

    def value[T](self, key: str, parse: Callable[[str], T], default: T) -> T:
        """Return a key's parsed value, or `default` if the key is absent. `parse` raises ValueError to refuse it."""
        if key not in self._entries:
            return default
        try:
            return parse(self.text(key))
        except ValueError as error:
            raise self.error(key, str(error)) from None

    def aliased_value[T](self, parsers: Mapping[str, Callable[[str], T]], default: T) -> T:
        """Return the value of a setting that has several keys, each with its parser. The keys given must agree."""
        keys = [key for key in parsers if key in self._entries]
        values = [self.value(key, parsers[key], default) for key in keys]
        if len(set(values)) > 1:
            raise self.error(keys[1], f"disagrees with {keys[0]}; keep one of them")
        return values[0] if values else default

    def section(self, key: str) -> "Section":
        """Return the mapping under a key, or an empty one if the key is absent."""
        return Section(self._path, self._entries[key]) if key in self else self._empty()

    def is_mapping(self, key: str) -> bool:
        return isinstance(self._entries.get(key), yaml.MappingNode)

    def section_if_mapping(self, key: str) -> "Section":
        """Return the mapping under a key, or an empty one if the key is absent or holds anything else."""
        return self.section(key) if self.is_mapping(key) else self._empty()

    def _empty(self) -> "Section":
        return Section(self._path, yaml.MappingNode(_MAPPING_TAG, [], self._node.start_mark))

    def texts(self, key: str) -> list[str]:
        """Return the list of values under a key.

        A single value counts as a list of one, and a mapping as a list of `key:value` strings.
        """
        if key not in self:
            return []
        node = self._entries[key]
        if isinstance(node, yaml.ScalarNode):
            items = [(node,)]
        elif isinstance(node, yaml.SequenceNode):
            items = [(item,) for item in node.value]
        else:
            items = node.value  # pairs of a key and a value
        if not all(isinstance(part, yaml.ScalarNode) for item in items for part in item):
            raise self.error(key, "expected a list of single values")
        return [":".join(str(part.value).strip() for part in item) for item in items]

    def sections(self, key: str) -> list["Section"]:
        """Return the list of mappings under a key, which must be present."""
        if not isinstance(self._entries[key], yaml.SequenceNode):
            raise self.error(key, "expected a list, each item starting with `- `")
        return [Section(self._path, item) for item in self._entries[key].value]

    def as_data(self) -> Any:
        """Return the mapping as JSON data, with YAML's own conversions, for another program that expects those."""
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(yaml.serialize(self._node))):
            raise self.error(None, "aliases are not supported here; write the values out")
        try:
            return json.loads(json.dumps(yaml.SafeLoader("").construct_document(self._node), default=str))
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise self.error(None, f"expected plain values: {error}") from None

    def check_keys(self, known: Collection[str], ignored: Collection[str] = ()) -> list[str]:
        """Return a warning for each key that is neither known nor ignored.

        A likely misspelling is an error instead, because the default would silently replace the author's value.
        """
        warnings = []
        for key in self._entries:
            if key in known or key in ignored:
                continue
            if key == "<<":
                raise self.error(key, "merge keys are not supported; write the values out")
            if suggestion := likely_meant(key, known):
                raise self.error(key, f"unknown key; did you mean {suggestion}?")
            warnings.append(str(self.error(key, "unknown key, ignored")))
        return warnings
