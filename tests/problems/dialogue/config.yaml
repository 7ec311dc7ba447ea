type: interactive
time: 0.5s
memory: 32m
subtasks:
  - n_cases: 1
