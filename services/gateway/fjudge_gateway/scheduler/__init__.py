"""Moves evaluations along: records what workers report, plans the next jobs, and feeds the queues.

Every function here that takes a connection needs it to be in a `database.scheduling` transaction.
"""
