"""Finds this host's NVIDIA GPUs, and leases each to one job at a time.

- `discovery.py` lists the GPUs that `settings.py` selects, and what a jail needs in order to use each.
- `pool.py` leases them, and tests one by running `cuda_check_in_jail.py` on it.
"""
