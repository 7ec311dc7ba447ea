"""Works out the waits from the order that was printed: `measure.py INPUT OUTPUT SEED LONGEST`."""

import itertools
import json
import sys
from pathlib import Path

sys.path.append("/starter")
from jobs import draw


def measure(output: bytes, jobs: list[tuple[int, int]]) -> dict:
    if sorted(output.split()) != sorted(b"%d" % job for job in range(len(jobs))):
        return {"error": "the order does not have each job once"}
    lengths, weights = zip(*(jobs[int(job)] for job in output.split()), strict=True)
    ends = list(itertools.accumulate(lengths))
    weighted = sum(end * weight for end, weight in zip(ends, weights, strict=True))
    return {"weighted_wait": weighted / sum(weights), "mean_wait": sum(ends) / len(ends)}


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[2]).read_bytes(), draw(*map(int, sys.argv[3:])))))
