"""The HTTP side: our own API, and a thin adapter for each outside protocol."""
