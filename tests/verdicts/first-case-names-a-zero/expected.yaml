problem: sum
verdict: runtime_error
score: 0
cases: [runtime_error, wrong_answer]
