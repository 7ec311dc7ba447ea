"""Kinds of problem. Each supplies an importer, a pure planning step, graders and a score function."""
