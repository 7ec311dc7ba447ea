"""Connects an evaluator to a solution in another jail, and passes only plain data between them.

    evaluator -> stand-in solution.py -> client.py -> Unix socket -> server.py -> the real solution.py

- `stand_ins/` has a module for each style of solution, which imitates the solution and checks its claims.
- `claims.py` tells the judge about false claims and broken rules, through `events.py`. `replay.py` saves the solution's
  answers, so that the judge can learn what the evaluator would have given for them unchecked.
- `channel.py` frames the messages, `serialization.py` encodes the values in them, and `shared_memory.py` carries the
  large ones. `frames.py` makes plain data of pandas' frames.
- `clock.py` keeps a stand-in's own work off the evaluator's clock, and `parcels.py` copies an argument ahead of a call.
- `returned_code.py` keeps a program that the solution returns in the solution's jail. `answered_programs.py` does so
  for a task of no known group.
- `import_path.py` lets the solution import the task's modules, and `expressions.py` checks a formula that it returns.
- `remote_model/` runs a solution's PyTorch model as a graph, and `gaussian_classes.py` draws secret test sets for it.
- `processes.py` runs a solution that is a whole program, `streams.py` relays its input and output, and `compiler.py`
  has it built if it is in C++.
- `blame.py` records what may explain a 0, such as a function that the solution lacks.
- `referee/` times a GPU kernel from the evaluator's jail.
- `forgetful_server.py` serves a solution that must remember nothing between calls. `leftovers.py` restores its jail.
- `pausing.py` stops the solution's processes while the evaluator times something else.
- `docker.py` passes the evaluator's `docker` commands to the worker, and `downloads.py` answers its downloads.
- `failures.py` records a solution's exceptions, whether or not the solution is isolated.

This package runs inside the jails, under the task's Python. So it must work on Python 3.9, and imports nothing else of
the project. The solution can rewrite all the code in its own jail, so the evaluator's side trusts nothing from there.
"""

PACKAGE = "fjudge_proxy"  # this package's name in the jails
SOLUTION = "/work/execution_env/solution_env/solution"  # the solution's path, without its extension
GREETING = b"serving\n"  # the server prints this before any of the solution runs

# Only the evaluator's jail has these.
LINK = "/judge/link"
SOCKET = f"{LINK}/socket"  # leads to the solution's jail
PAUSE_SOCKET = f"{LINK}/pause"  # leads to the worker
DOCKER = "/judge/docker"  # exists only if the task has containers. It holds the program `docker`
DOCKER_SOCKET = f"{DOCKER}/socket"  # leads to the worker
SOURCE = "/judge/source"  # the submitted file, for an evaluator that reads it as text
UPSTREAM = "/judge/upstream"  # exists only in a run that trusts the solution's claims. It holds any saved ANSWERS
EVALUATOR_STDOUT = "/work/.judge/stdout"  # a link to the stream from which the judge reads the score

# The judge collects these files from a jail when it ends.
NOTES = "/work/.judge"
EVENTS = f"{NOTES}/events"  # see events.py
ANSWERS = f"{NOTES}/answers"  # see replay.py
BLAME = f"{NOTES}/blame"  # see blame.py
COMPILER_MESSAGE = f"{NOTES}/compiler"  # why the solution did not compile, if its submitter may see that
TRACEBACK = f"{NOTES}/traceback"  # the solution's last exception
BUG = f"{NOTES}/bug"  # the location of an obvious bug in the evaluator's own code
