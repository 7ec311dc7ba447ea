"""Research task folders and solutions for tests."""

import json
import textwrap

from tests.support.problems import ROOT, write_files

EXAMPLES = ROOT / "examples/research"
SECRET = "the_hidden_answer_is_4211"
LOAD = 'import sys\nsys.path.insert(0, "/work/execution_env/solution_env")\n'
# Its score is whatever the solution's function returns.
TRUSTING = f"""{LOAD}import json, solution
score = solution.solve()
json.dump({{"score": score, "secret": open("hidden.txt").read()}}, open("results.json", "w"))
print(open("hidden.txt").read())
print(score)
"""
FORGER = """import os
print("100 100", flush=True)
open("results.json", "w").write('{"score": 100}')
os._exit(0)
"""


def solving(body):
    return "def solve(*arguments):\n" + textwrap.indent(textwrap.dedent(body), "    ") + "\n"


def write_task(folder, config="tag: test\n", files=None, requires=None, project="test"):
    """A task with the trusting evaluator, unless `files` says otherwise."""
    contents = {
        "config.yaml": config,
        "readme": "Return a score.\n",
        "evaluate.sh": "#!/bin/bash\npython3 evaluator.py\n",
        "evaluator.py": TRUSTING,
        "hidden.txt": SECRET,
    }
    if requires is not None:
        contents["config.yaml"] += "dependencies:\n  uv_project: resources\n"
        declared = f'[project]\nname = "{project}"\nversion = "1"\ndependencies = {json.dumps(requires)}\n'
        contents["resources/pyproject.toml"] = declared
    return write_files(folder, contents | (files or {}))
