"""Opens the site that saves most, for as long as one saves anything."""

import argparse
import json
from pathlib import Path


def solve(instance: dict) -> dict:
    opening, serving = instance["opening_costs"], instance["serving_costs"]

    def plan(sites: list[int]) -> dict:
        nearest = [min((serving[site][shop], site) for site in sites) for shop in range(len(serving[0]))]
        cost = sum(opening[site] for site in sites) + sum(price for price, _ in nearest)
        return {"objective_value": cost, "open": sites, "served_from": [site for _, site in nearest]}

    best = {"objective_value": float("inf"), "open": []}
    while True:
        plans = [plan([*best["open"], site]) for site in range(len(opening)) if site not in best["open"]]
        cheapest = min([best, *plans], key=lambda each: each["objective_value"])
        if cheapest is best:
            return best
        best = cheapest


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("--problem", "--instance", "--output", "--time-limit"):
        parser.add_argument(name)
    given = parser.parse_args()
    Path(given.output).write_text(json.dumps(solve(json.loads(Path(given.instance).read_bytes()))))


if __name__ == "__main__":
    main()
