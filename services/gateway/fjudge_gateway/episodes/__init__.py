"""Episodes: one implementation under our API, the Open Reward Standard and `fjudge mcp`."""
