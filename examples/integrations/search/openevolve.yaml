# openevolve-run initial.cpp openevolve_evaluator.py --config openevolve.yaml --api-base URL --primary-model MODEL
language: cpp
file_suffix: .cpp
diff_based_evolution: false
max_code_length: 100000
prompt:
  system_message: >
    Improve this C++17 program. It reads n and then n points in the plane, and prints a tour of them, as their numbers
    from 1. A shorter tour scores more.
evaluator:
  cascade_evaluation: false
