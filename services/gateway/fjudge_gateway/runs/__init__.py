"""Runs: one attempt of a model and its harness at a paper task, from its start to its one official result."""
