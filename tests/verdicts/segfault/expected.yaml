problem: sum
verdict: runtime_error
score: 0
details: killed by signal 11
