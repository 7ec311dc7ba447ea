"""Adds the client's parts of the `fjudge` package to a wheel or an sdist.

Symbolic links would be simpler, but a checkout on Windows does not have them.
"""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class AddParts(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        is_sdist = (root / "PKG-INFO").exists()
        package = root / "fjudge" if is_sdist else root.parents[1] / "lib" / "fjudge"
        for part in self.config["parts"]:
            build_data["force_include"][str(package / part)] = f"fjudge/{part}"
