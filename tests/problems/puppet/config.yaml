time: 2s
memory: 32m
subtasks:
  - n_cases: 1
