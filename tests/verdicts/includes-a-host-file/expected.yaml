problem: sum
verdict: compile_error
score: 0
message: No such file or directory
