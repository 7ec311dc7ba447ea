"""Leaderboards, worked out in the same way by gateways and by `fjudge batch`."""
