time: 1s
memory: 32m
subtasks:
  - n_cases: 2
