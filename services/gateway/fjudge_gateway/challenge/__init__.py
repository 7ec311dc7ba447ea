"""Competitions on optimisation problems: rounds, teams, their entries on two tracks, and the standings."""
