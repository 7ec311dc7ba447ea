"""Serves episodes over the Open Reward Standard (ORS).

A session's id is used as its episode's idempotency key, and a call's `task_id` as that call's key. So a session that
only lists tasks costs nothing, and a client can reconnect through any gateway.
"""

from fjudge_gateway.http.adapters.ors import calls, listings, sessions

routes = [*listings.routes, *sessions.routes, *calls.routes]
