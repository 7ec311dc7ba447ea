"""Works out which data set a task's evaluator gets for each suite."""

from collections.abc import Collection, Mapping

from fjudge.kinds.paper.definition import Definition
from fjudge.kinds.paper.dockerfile import is_within
from fjudge.kinds.paper.spec import DATASETS, MODES, VERIFIER_HOME
from fjudge.kinds.paper.verifier_build import Build, Target

_SUFFIXES = (".json", ".tar")


def locate(task: Definition, build: Build, targets: Mapping[str, Target], files: Collection[str]) -> dict[str, str]:
    """Return `Verifier.datasets`: the data sets that are not the usual ones, by suite."""
    paths = {suite: _path_in_image(task, suite, target) for suite, target in targets.items()}
    # The evaluator may read these other files too, and a job brings only one.
    has_other_files = any(
        path not in paths.values() and name != _usual_name(path)
        for target in targets.values()
        for path, name in target.datasets.items()
    )
    if build.builds_datasets or has_other_files:
        return paths
    datasets = {}
    for suite, path in paths.items():
        candidates = (f"datasets/{MODES[suite]}{suffix}" for suffix in _SUFFIXES)
        usual = next((name for name in candidates if name in files), None)
        name = targets[suite].datasets.get(path)
        if not name and task.datasets:  # the shared base image has the task's datasets/
            name = _usual_name(path) if is_within(path, [DATASETS]) and _usual_name(path) in files else path
        if name and name != usual:
            datasets[suite] = name
    return datasets


def _path_in_image(task: Definition, suite: str, target: Target) -> str:
    usual = [f"{DATASETS}/{MODES[suite]}{suffix}" for suffix in _SUFFIXES]
    return task.datasets.get(suite) or next((path for path in usual if path in target.datasets), usual[0])


def _usual_name(path: str) -> str:
    return path.removeprefix(f"{VERIFIER_HOME}/")
