"""Checks a choice of warehouses, and works out its cost."""

import argparse
import json
from pathlib import Path


def check(instance: dict, solution: dict) -> tuple[list[str], int | None]:
    opening, serving = instance["opening_costs"], instance["serving_costs"]
    opened, served_from = set(solution["open"]), solution["served_from"]
    violations = [f"there is no site {site}" for site in opened if site not in range(len(opening))]
    if len(served_from) != len(serving[0]):
        violations.append(f"served_from has {len(served_from)} shops, not {len(serving[0])}")
    violations += [f"shop {shop}: site {site} is closed" for shop, site in enumerate(served_from) if site not in opened]
    if violations:
        return violations, None
    transport = sum(serving[int(site)][shop] for shop, site in enumerate(served_from))
    return [], transport + sum(opening[int(site)] for site in opened)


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
