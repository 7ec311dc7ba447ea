"""The gpu-eval service: grades research solutions and patches to paper tasks, on a GPU or a CPU.

- `service.py` starts the workers from `settings.py`, and `handlers.py` maps each job type to its function.
- `research/solution_grading.py` grades a solution to a research task.
- `paper/patch_grading.py` grades a patch to a paper task.
- `outputs.py` reads the logs and reports that an evaluator leaves, within size limits.
"""
