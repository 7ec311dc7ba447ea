problem: sum
verdict: runtime_error
score: 0
details: exited with 139
