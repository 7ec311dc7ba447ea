"""Text that does harm wherever it is not kept as text."""

import uuid

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"


def hostile_name(what):
    """Return a new name that is hostile to HTML, attributes, URLs and SQL patterns, and has a long, unbreakable end."""
    return f"{what}\"'>{HOSTILE}&amp;%2F?#_\\É{'W' * 30}{uuid.uuid4().hex[:8]}"
