type: default
checker: chk.cc
time: 2s
memory: 256m
subtasks:
  - n_cases: 3
