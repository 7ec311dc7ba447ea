problem: sum
verdict: memory_limit
score: 0
