problem: sum
verdict: compile_error
score: 0
message: the time limit of 10 s
