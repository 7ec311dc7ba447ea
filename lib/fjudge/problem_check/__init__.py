"""Finds a problem's faults before a model is blamed for them.

A check is a pure step from the results so far to the next jobs, as a kind's plan is. So `fjudge problems check` runs it
in one process, and the gateway runs the same code through the workers.

- `checking.py` has that step. Start here.
- `trial.py` lets a check be written as if it waited for its jobs.
- `checkers.py`, `null_solutions.py`, `trivial_answers.py` and `sample_solutions.py` have the checks.
- `findings.py` has the rule for when credit for nothing makes a problem's scores void.
"""
