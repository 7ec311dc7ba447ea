"""Evicts the key that was asked for longest ago."""


class Solution:
    def __init__(self, capacity: int) -> None:
        self.order: dict[int, None] = {}

    def request(self, key: int, must_evict: bool) -> int | None:
        victim = next(iter(self.order)) if must_evict else None
        self.order.pop(victim if must_evict else key, None)
        self.order[key] = None
        return victim
