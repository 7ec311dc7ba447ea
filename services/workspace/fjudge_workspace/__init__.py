"""The workspace service: keeps a jail open for each episode, and runs the agent's tool calls in it.

This service takes no jobs, so it has no `handlers.py`. A gateway sends each episode's requests to the worker that
holds its workspace.

- `service.py` starts the worker from `settings.py`.
- `manager.py` receives the requests, handles each episode's in order, and sends the answers and heartbeats.
- `jails.py` opens an episode's jail, and `shell.py` turns each tool call into a command.
- `network/` gives the jail its network, which by default is a proxy with an allowlist.
- `commands.py` runs a command within the episode's limits.
- `disk.py` holds and measures the episode's files, and `disk_guard.py` enforces their limit.
- `shared_cores.py` and `gpus.py` lease hardware for commands, and `host_limits.py` bounds all episodes together.
"""
