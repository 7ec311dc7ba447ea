"""Grades a solution to a research task, by running the task's own evaluator on it.

- `solution_grading.py` handles the job: it checks the syntax, leases the hardware and runs the evaluator. Start here.
- `staging.py` decides what each jail holds, and `run.sh` lays those files out inside the jail.
- `execution.py` runs the jails, and `results.py` builds the job's result from what they leave.
- `proxy/` connects the evaluator to a solution that is isolated in a second jail, through the sockets of `link.py`.
- `containers/` runs the containers of an evaluator that calls `docker`. `poc_review.py` checks one group's use of them.
- `referee_proof.py` tests the referee of GPU kernels on a worker's own GPU, with the task in `proof_task/`.
- `gpu_sharing.py` tests that two jails can share a GPU's memory, by running `gpu_sharing_in_jail.py` in both.
- `tracebacks.py` describes a solution's exception without revealing hidden data.
"""
