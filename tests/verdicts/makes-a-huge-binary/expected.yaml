problem: sum
verdict: compile_error
score: 0
message: the file size limit of 128 MiB
