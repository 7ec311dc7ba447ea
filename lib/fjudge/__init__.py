"""Frontier Judge. The public Python surface is `fjudge.client` and `fjudge.api`; the rest is internal."""

__version__ = "0.1.0"
