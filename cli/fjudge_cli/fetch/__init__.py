"""`fjudge problems fetch`: downloads what tasks lack, checks it, and attaches it.

It runs on the operator's host, which has the operator's proxies and registry credentials. The judge needs no network.
"""

from fjudge.errors import JudgeError


class FetchError(JudgeError):
    """One download failed, or gave something that must not be attached. The others can go on."""
