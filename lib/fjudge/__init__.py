"""Frontier Judge. The public Python surface is `client`, `api`, `rewards` and `integrations`; the rest is internal."""

__version__ = "0.1.0"
