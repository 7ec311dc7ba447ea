"""Gives each workspace the network that its episode asked for: none, an allowlist, or the open network.

Under an allowlist the jail has only its loopback interface, with no route and no name server. The worker listens on
that interface and serves an HTTP proxy there:

    program -> client.py -> proxy.py, which asks allowlist.py -> upstream.py -> connector.py -> a server

Allowed hosts share addresses and CDNs with hosts that publish the tests. A tunnel would let a program name one host to
the proxy and another inside TLS. So the proxy tunnels nothing. It ends TLS itself, with a certificate from
`authority.py`, and makes each request anew. The address, the TLS server name and the Host header of that request all
come from the one name that it checked.

`linked_files.py` decides which files get an index's password, and `throttle.py` slows a workspace that floods the
proxy. `access.py` puts these parts together for a jail.
"""
