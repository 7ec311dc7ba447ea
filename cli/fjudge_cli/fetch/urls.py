"""Downloads one file over HTTP."""

from pathlib import Path

import httpx

from fjudge_cli.fetch import FetchError
from fjudge_cli.fetch.progress import Meter

_TIMEOUT = httpx.Timeout(120, connect=30)


def download(url: str, path: Path, meter: Meter) -> None:
    """Save a URL's content as `path`. Raise FetchError unless the server sends all of it."""
    headers = {"Accept-Encoding": "identity"}
    try:
        with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=_TIMEOUT) as response:
            if response.status_code != httpx.codes.OK:
                raise FetchError(f"{url}: the server answered {response.status_code} {response.reason_phrase}")
            length = response.headers.get("Content-Length", "")
            meter.start("downloading", int(length) if length.isdigit() else None)
            # Some servers describe a .gz file as an encoding of its content.
            chunks = response.iter_raw() if response.url.path.endswith("gz") else response.iter_bytes()
            with path.open("wb") as file:
                for chunk in chunks:
                    meter.advance(file.write(chunk))
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise FetchError(f"{url}: {str(error) or type(error).__name__}") from error
