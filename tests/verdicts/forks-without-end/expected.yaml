problem: sum
verdict: time_limit
score: 0
