"""Python environments for jails: built once from a recipe, stored by digest, and mounted read-only."""
