"""Checks on JSON Schemas."""


def undescribed_fields(part, where=""):
    """Yield the place of each property, at any depth, that has no description."""
    if isinstance(part, list):
        for item in part:
            yield from undescribed_fields(item, where)
    elif isinstance(part, dict):
        for name, schema in part.get("properties", {}).items():
            if not schema.get("description"):
                yield f"{where}/{name}"
        for key, value in part.items():
            yield from undescribed_fields(value, f"{where}/{key}")
