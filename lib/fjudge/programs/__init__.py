"""Installs the judge's pinned programs: Python, the C++ toolchain, pasta, the servers and workspaces' tools."""
