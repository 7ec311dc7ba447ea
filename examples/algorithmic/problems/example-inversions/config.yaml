type: default
checker: chk.cc
time: 1s
memory: 256m
subtasks:
  - n_cases: 5
