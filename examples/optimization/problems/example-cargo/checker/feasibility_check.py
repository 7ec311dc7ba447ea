"""Checks a load, and works out its earnings."""

import argparse
import json
from pathlib import Path


def check(instance: dict, solution: dict) -> tuple[list[str], int | None]:
    crates, loaded = instance["crates"], set(solution["loaded"])
    if unknown := [crate for crate in loaded if crate not in range(len(crates))]:
        return [f"there is no crate {crate}" for crate in unknown], None
    weight, volume, earnings = (sum(crates[int(crate)][part] for crate in loaded) for part in range(3))
    loads = (("weight", weight, instance["weight_limit"]), ("volume", volume, instance["volume_limit"]))
    return [f"the {name} is {load}, above {limit}" for name, load, limit in loads if load > limit], earnings


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("instance", "solution", "result"):
        parser.add_argument(f"--{name}_path", type=Path, required=True)
    paths = parser.parse_args()
    solution = json.loads(paths.solution_path.read_bytes())
    violations, computed = check(json.loads(paths.instance_path.read_bytes()), solution)
    if not violations and solution["objective_value"] != computed:
        violations.append(f"objective_value is {solution['objective_value']}, not {computed}")
    result = {"feasible": not violations, "violations": violations, "computed_objective_value": computed}
    paths.result_path.write_text(json.dumps(result | {"reported_objective_value": solution["objective_value"]}))


if __name__ == "__main__":
    main()
