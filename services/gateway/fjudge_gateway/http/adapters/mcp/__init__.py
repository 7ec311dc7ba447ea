"""Serves an episode's tools over MCP's streamable HTTP transport.

It speaks both the versions that start with a handshake and the one that has none. It keeps no session in either, since
the URL names the episode. So any gateway can serve any request.
"""
