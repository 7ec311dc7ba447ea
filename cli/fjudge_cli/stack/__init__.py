"""`fjudge up`: the three servers and the services, as supervised children of one process."""
