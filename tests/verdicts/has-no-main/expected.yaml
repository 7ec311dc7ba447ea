problem: sum
verdict: compile_error
score: 0
message: undefined
