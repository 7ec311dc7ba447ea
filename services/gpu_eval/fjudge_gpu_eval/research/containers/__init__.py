"""Runs containers for an evaluator that calls `docker`. Each is a jail beside the evaluator's, with no network.

    evaluator -> proxy/docker.py -> Unix socket -> daemon.py -> container.py -> a jail whose root is the image

- `daemon.py` answers the commands of `requests.py`, and keeps the judge's own record of what ran.
- `container.py` holds one container's files, and runs it.
- `images.py` unpacks an attached image, once for all of a worker's jobs.
"""
