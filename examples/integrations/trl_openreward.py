"""Play one episode through TRL's OpenRewardSpec, with the calls that GRPOTrainer makes for a model.

python trl_openreward.py algorithmic/example-tour solution.cpp

To train, give GRPOTrainer the spec's `train_dataset`, `environment_factory` and `reward_funcs`.
"""

import os
import sys
from pathlib import Path

from trl.experimental.openreward import OpenRewardSpec

problem, path = sys.argv[1:]
url = os.environ["FJUDGE_URL"]
# Without these, the openreward client puts `sessions.` and `api.` before the host's name, and looks for updates.
os.environ |= {"OPENREWARD_SESSION_URL": url, "OPENREWARD_API_URL": url, "OPENREWARD_DISABLE_UPDATE_CHECK": "1"}

spec = OpenRewardSpec(url, api_key=os.environ["FJUDGE_TOKEN"])
environment = spec.environment_factory()
print(environment.reset(**next(row for row in spec.train_dataset if row["id"] == problem)))
print(environment.write_file(path="solution.cpp", content=Path(path).read_text()))
print(environment.bash(command="g++ -fsyntax-only solution.cpp"))
print(environment.list_files())
print(environment.submit(path="solution.cpp"))
print(spec.reward_funcs(environments=[environment]))
environment._close()
