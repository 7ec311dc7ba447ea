problem: sum
verdict: runtime_error
score: 0
