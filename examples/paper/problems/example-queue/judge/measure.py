"""Replays a workload, to see that the digest is right: `measure.py INPUT OUTPUT SEED RANGE`."""

import heapq
import json
import sys
from pathlib import Path


def digest_of(state: int, key_range: int) -> int:
    keys, digest = [], 0
    for step in range(1, 300_001):
        state = (state * 1664525 + 1013904223) % 2**32
        heapq.heappush(keys, (state >> 4) % key_range)
        if step % 4 == 0:
            digest = (digest * 31 + heapq.heappop(keys)) % 2**32
    return digest


if __name__ == "__main__":
    right = Path(sys.argv[2]).read_bytes().strip() == b"%d" % digest_of(*map(int, sys.argv[3:]))
    print(json.dumps({} if right else {"error": "the digest is wrong"}))
