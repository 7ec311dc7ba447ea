"""Grades a patch to a paper task.

- `patch_grading.py` handles the job, in one of the next two ways. Start here.
- `reference_comparison.py` grades a task that declares its workloads and checks. `workloads.py` runs each workload.
- `task_verifier.py` grades a task that brings its own evaluator, by running `verifier_in_jail.py`.
- `verifier_home.py` lays out that evaluator's files. `stages_in_jail.py` runs the Dockerfile's steps on them.
- `task_system.py` puts together the system that either way runs on.
- `building.py` applies, validates and builds a patch, by running `patch_in_jail.py` in a jail.
"""
