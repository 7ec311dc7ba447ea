type: interactive
interactor: interactor.cc
time: 1s
memory: 256m
subtasks:
  - n_cases: 4
