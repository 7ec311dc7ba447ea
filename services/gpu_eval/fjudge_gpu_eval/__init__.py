"""The evaluator service: runs research tasks, on a GPU or a CPU."""
