"""Finds out whether an index links to a file, which may then be fetched with that index's credentials.

An index may keep its files anywhere on its server. The same server may hold private archives, or have an API, that the
same password opens. A file's path does not tell these apart.
"""

import html
import posixpath
import re
from collections.abc import Sequence
from urllib.parse import quote, unquote, urljoin, urlsplit

from packaging.utils import canonicalize_name

from fjudge_workspace.network.allowlist import Index, Origin, Permit, plain_path
from fjudge_workspace.network.upstream import Upstream

_PACKAGE_FILE = re.compile(
    r"(?P<wheel>[\w.]{1,200})-[\w.+!-]{1,200}\.whl"
    r"|(?P<source>[\w.-]{1,200})-\d[\w.+!-]{0,200}\.(zip|tgz|tar\.(gz|bz2|xz))",
    re.ASCII,
)
_LINK = re.compile(r"""href=["']([^"']*)""", re.IGNORECASE)
_METADATA = ".metadata"  # added to a link, it gives the file's metadata


async def permit(indexes: Sequence[Index], upstream: Upstream, origin: Origin, target: str) -> Permit | None:
    """Return a permit with the credentials of an index that links to this file. Return None if none does."""
    path = (plain_path(target) or "").removesuffix(_METADATA)
    file = _PACKAGE_FILE.fullmatch(posixpath.basename(path))
    if not file:
        return None
    project = canonicalize_name(file["wheel"] or file["source"])
    for index in indexes:
        if index.origin != origin or not index.authorization:
            continue
        with_credentials = Permit(origin, read_only=True, authorization=index.authorization)
        page = quote(index.path if index.is_one_page else f"{index.folder}{project}/", safe="/+")
        async with upstream.request(
            with_credentials, b"GET", page.encode(), [(b"accept", b"text/html")], None
        ) as reply:
            text = (await reply.aread()).decode(errors="replace") if reply.status == 200 else ""
        # A page may have thousands of links, so only those with the file's name are resolved.
        links = (html.unescape(link) for link in _LINK.findall(text) if file[0] in unquote(link))
        for url in (urlsplit(urljoin(f"{origin}{page}", link)) for link in links):
            if (url.hostname, unquote(url.path), url.query) == (origin.host, path, target.partition("?")[2]):
                return with_credentials
    return None
