# skydiscover-run initial.cpp skydiscover_evaluator.py --config skydiscover.yaml --api-base URL --model MODEL
language: cpp
file_suffix: .cpp
diff_based_generation: false
search:
  type: topk
prompt:
  system_message: >
    Improve this C++17 program. It reads n and then n points in the plane, and prints a tour of them, as their numbers
    from 1. A shorter tour scores more.
evaluator:
  cascade_evaluation: false
