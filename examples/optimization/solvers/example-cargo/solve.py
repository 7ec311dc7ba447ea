"""Loads the crates that earn most for the room that they take, while they fit."""

import argparse
import json
from pathlib import Path


def solve(instance: dict) -> dict:
    weight_left, volume_left = instance["weight_limit"], instance["volume_limit"]
    worth = [pay / (weight / weight_left + volume / volume_left) for weight, volume, pay in instance["crates"]]
    loaded, earnings = [], 0
    for crate in sorted(range(len(worth)), key=worth.__getitem__, reverse=True):
        weight, volume, pay = instance["crates"][crate]
        if weight <= weight_left and volume <= volume_left:
            weight_left, volume_left, earnings = weight_left - weight, volume_left - volume, earnings + pay
            loaded.append(crate)
    return {"objective_value": earnings, "loaded": loaded}


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("--problem", "--instance", "--output", "--time-limit"):
        parser.add_argument(name)
    given = parser.parse_args()
    Path(given.output).write_text(json.dumps(solve(json.loads(Path(given.instance).read_bytes()))))


if __name__ == "__main__":
    main()
