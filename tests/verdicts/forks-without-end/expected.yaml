problem: example-inversions
verdict: time_limit
score: 0
