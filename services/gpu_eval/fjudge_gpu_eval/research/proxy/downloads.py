"""Answers an evaluator's downloads from attached files, since its jail has no network."""

from __future__ import annotations

import importlib.util
import io
import os
from typing import Any


def answer(paths: dict[str, str]) -> None:
    """Make the package `requests` answer a GET of each URL in `paths` with that file. Other requests are unchanged."""
    if not importlib.util.find_spec("requests"):
        return
    requests = importlib.import_module("requests")
    send = requests.adapters.HTTPAdapter.send

    def send_or_answer(adapter: Any, request: Any, *arguments: Any, **options: Any) -> Any:
        if request.method != "GET" or request.url not in paths:
            return send(adapter, request, *arguments, **options)
        response = requests.Response()
        response.status_code, response.reason = 200, "OK"
        response.url, response.request = request.url, request
        response.headers["Content-Length"] = str(os.path.getsize(paths[request.url]))
        response.raw = io.FileIO(paths[request.url])
        return response

    requests.adapters.HTTPAdapter.send = send_or_answer
