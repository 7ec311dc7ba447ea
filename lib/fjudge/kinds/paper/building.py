"""Builds the starter with one patch, in a jail that holds nothing hidden but, for the reference, its own patch."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec.structs import replace

from fjudge import trees
from fjudge.bench import Bench
from fjudge.environments import mounting
from fjudge.environments.mounting import System, write_public
from fjudge.errors import ProblemError, TransientError
from fjudge.kinds.paper import patching, rules
from fjudge.kinds.paper.tasks import REPO, Spec
from fjudge.records import Outcome, Verdict, ending_of, verdict_for_limit
from fjudge.sandbox import EVALUATOR, Command, Sink
from fjudge.sandbox.spec import MIB

_BUILDER = replace(EVALUATOR, work_folder=patching.TREE)  # where it will be mounted, in case the build notes its path
_TREE_BYTES, _DIAGNOSTICS_BYTES = 2048 * MIB, 16 * 1024


class Builder:
    def __init__(
        self, spec: Spec, system: System, files: Mapping[str, Path], bench: Bench, cores: Sequence[int]
    ) -> None:
        self._spec, self._system, self._bench, self._cores = spec, system, bench, cores
        self._starter = {
            name.replace(REPO, "starter/", 1): path for name, path in files.items() if name.startswith(REPO)
        }

    async def build(self, side: str, patch: Path, scope: dict[str, Any] | None) -> Path | Outcome:
        """The built tree, or why there is none."""
        assert self._spec.comparison
        folder, spec = trees.make_folder(self._bench.folder, PurePosixPath(side)), self._spec
        orders = write_public(folder / "orders", json.dumps({"rules": scope, "build": self._spec.comparison.build}))
        executables = {name.replace(REPO, "starter/", 1) for name in spec.executables}
        given = await mounting.copy_tree(
            self._starter | {"patch": patch, "orders.json": orders}, folder / "given", executables
        )
        system = self._system | System({patching.GIVEN: given})
        command = Command(
            argv=(f"{mounting.MOUNT}/bin/python", "-I", "-c", Path(patching.__file__).read_text()),
            limits=mounting.limits(spec.quota.eval_timeout_seconds, spec.memory_bytes, len(self._cores)),
            files={},
            env=system.variables,
            stdout=Sink(_TREE_BYTES, folder / "tree.tar"),
            stderr=Sink(16 * MIB),
        )
        async with self._bench.sandbox.open(system.plan(self._cores, profile=_BUILDER)) as jail:
            report = await jail.run(command)
        log = ending_of(report.stderr, _DIAGNOSTICS_BYTES).strip()
        if report.was_starved():
            raise TransientError("something outside the judge took the build's cores")
        if report.exit_code == patching.REJECTED:
            cause, _, category = log.rpartition("\n")
            outcome = rules.failure(Verdict.REJECTED, f"the patch was rejected: {category}\n{cause}".strip())
            return replace(outcome, progress={"score_unbounded": 0.0, "rejected": category})
        if not report.clean:
            limit = f"the build met its {verdict_for_limit(report.exceeded)}\n" if report.exceeded else ""
            return rules.failure(Verdict.COMPILE_ERROR, limit + log)
        tree = trees.make_folder(folder, PurePosixPath("tree"))
        try:
            await asyncio.to_thread(trees.unpack_tar, folder / "tree.tar", tree)
        except ProblemError as error:
            return rules.failure(Verdict.COMPILE_ERROR, f"the build left no usable tree: {error}")
        return tree
