"""The jobs of a workload."""

import random


def draw(seed: int, longest: int) -> list[tuple[int, int]]:
    """Each job's length and weight."""
    source = random.Random(seed)
    return [(source.randint(10, longest), source.randint(1, 10)) for _ in range(200)]
