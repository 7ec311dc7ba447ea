problem: sum
verdict: output_limit
score: 0
