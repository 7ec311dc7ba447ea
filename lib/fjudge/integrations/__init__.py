"""Adapters for trainers, search tools and harnesses. Each module is named after its tool, and only it imports that."""
