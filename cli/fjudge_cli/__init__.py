"""The `fjudge` command, and the supervisor behind `fjudge up`."""
