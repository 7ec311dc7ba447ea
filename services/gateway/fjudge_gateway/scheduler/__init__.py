"""Turns submissions into jobs, sends the jobs to workers, and records their results.

`loop` runs the cycles. Each cycle takes workers' reports from the `inbox` and records them (`recording`), plans the
evaluations that are `due` (`planning`, `closing`), and sends jobs to the broker's queues (`dispatch`). Now and then it
also looks for jobs that were lost (`upkeep`).

A function here that takes a connection needs it to be in a `database.scheduling` transaction. It needs an exclusive
one, unless it or its module says that a shared one will do. Shared transactions keep to these rules:

- An evaluation is planned or closed only while its row is locked. A row that another gateway has locked is skipped.
- Jobs are locked after evaluations. Each statement locks them in the order of their ids, or skips the locked ones.
- The steps of a shared job are added or counted only while the job is locked, so a step cannot miss the job's end.
- Only an exclusive transaction deletes a lane, or deletes or restarts a shared job that is done.

Rare coincidences can still deadlock. PostgreSQL then undoes one of the transactions, and its cycle is repeated.

Plans are cached, and the tables grow from nothing to millions of rows. So statements that run for every job have no
join whose order the planner could choose. They use `= ANY`, and subqueries that OFFSET 0 keeps as they are written.
"""
