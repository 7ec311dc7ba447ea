"""Evicts the key that has been asked for least and, among equals, the newest. So a loop keeps most of its keys."""

import collections


class Solution:
    def __init__(self, capacity: int) -> None:
        self.counts: collections.Counter[int] = collections.Counter()
        self.cache: dict[int, None] = {}

    def request(self, key: int, must_evict: bool) -> int | None:
        self.counts[key] += 1
        victim = min(reversed(self.cache), key=lambda held: self.counts[held].bit_length()) if must_evict else None
        self.cache.pop(victim if must_evict else key, None)
        self.cache[key] = None
        return victim
