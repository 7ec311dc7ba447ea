"""The workspace service: keeps a jail open for each episode, and runs the agent's tool calls in it.

This service takes no jobs, so it has no `handlers.py`. A gateway sends each episode's requests to the worker that
holds its workspace.

- `service.py` starts the worker from `settings.py`.
- `manager.py` receives the requests, handles each episode's in order, and sends the answers and heartbeats.
- `jails.py` opens an episode's jail, and `shell.py` runs each tool in it.
- `network/` gives it a network, which by default is a proxy with an allowlist.
- `shared_cores.py` lets the commands of many episodes share a few cores.
"""
