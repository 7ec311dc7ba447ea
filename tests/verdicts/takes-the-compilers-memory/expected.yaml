problem: sum
verdict: compile_error
score: 0
message: the memory limit of 512 MiB
