type: interactive
subtasks:
  - n_cases: 1
