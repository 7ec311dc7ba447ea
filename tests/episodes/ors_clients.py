"""Connects either official ORS client, for the programs beside this file."""

import os


def connect(library, url, token):
    """Return a function that gets an environment by its name. Keep it, or the client's connections close."""
    if library == "openreward":
        os.environ |= {"OPENREWARD_SESSION_URL": url, "OPENREWARD_API_URL": url, "OPENREWARD_DISABLE_UPDATE_CHECK": "1"}
        from openreward import AsyncOpenReward

        client = AsyncOpenReward(api_key=token)
        return lambda name: client.environments.get(f"FrontierCS/{name}")
    from ors.client import AsyncORS

    client = AsyncORS(base_url=url, api_key=token)
    return client.environment
