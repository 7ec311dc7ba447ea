"""Gives a jail what it needs to reach the operator's package index: variables, local folders and certificates."""

import os
import re
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from fjudge.environments.mounting import JUDGE_FOLDER, JailContents, write_readable
from fjudge.worker.index_settings import IndexSettings

_CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "JULIA_SSL_CA_ROOTS_PATH",
)
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")  # up to the last @, as URL parsers read it
_INDEX_NAME = re.compile(r"^[\w.-]+=")  # uv accepts NAME=URL


@dataclass(frozen=True)
class IndexAccess:
    """What a build's jail needs in order to install packages."""

    contents: JailContents
    urls: list[str]  # the indexes and proxies that the jail's firewall must allow


def access(settings: IndexSettings, scratch: Path) -> IndexAccess:
    """Give a jail the operator's indexes, with their credentials, and the operator's proxies and certificates."""
    found = sources(settings)
    return IndexAccess(
        contents=certificates(settings, scratch) | found.contents | JailContents(variables=settings.proxies),
        urls=[*found.urls, *settings.proxies.values()],
    )


def sources(settings: IndexSettings) -> IndexAccess:
    """Translate the operator's indexes for uv and pip inside a jail. Local `find-links` folders are mounted."""
    main_urls = _http_urls(settings.main_indexes)
    extra_urls = _http_urls(settings.extra_indexes)
    link_urls = _http_urls(settings.find_links)
    link_folders = {
        f"{JUDGE_FOLDER}/links-{number}": Path(location)
        for number, location in enumerate(settings.find_links)
        if os.path.isdir(location)
    }
    variables = dict(settings.variables)
    if main_urls:
        variables["UV_DEFAULT_INDEX"] = variables["PIP_INDEX_URL"] = main_urls[0]
    if extra_urls:
        variables["UV_INDEX"] = variables["PIP_EXTRA_INDEX_URL"] = " ".join(extra_urls)
    if links := [*link_urls, *link_folders]:
        variables["UV_FIND_LINKS"] = ",".join(links)
        variables["PIP_FIND_LINKS"] = " ".join(links)
    return IndexAccess(JailContents(link_folders, variables), [*main_urls, *extra_urls, *link_urls])


def certificates(settings: IndexSettings, scratch: Path) -> JailContents:
    """Give a jail the CA certificates that the operator trusts."""
    return trusting(trusted_certificates(settings), scratch)


def trusted_certificates(settings: IndexSettings) -> str:
    """Return the CA certificates that the operator has named, or the host's own if there are none."""
    bundles = sorted({path for path in settings.certificate_files if os.path.isfile(path)})
    if not bundles:
        candidates = (*_SYSTEM_BUNDLES, ssl.get_default_verify_paths().openssl_cafile)
        bundles = [path for path in candidates if os.path.isfile(path)][:1]
    return "\n".join(Path(bundle).read_text("latin-1") for bundle in bundles)


def trusting(pem: str, scratch: Path) -> JailContents:
    """Make a jail's programs trust these CA certificates."""
    copy = write_readable(scratch / "certificates.pem", pem)
    path_in_jail = f"{JUDGE_FOLDER}/{copy.name}"
    return JailContents({path_in_jail: copy}, dict.fromkeys(_CERTIFICATE_VARIABLES, path_in_jail))


def without_credentials(text: str) -> str:
    """Remove the user name and password from every URL in a text, such as a build's log."""
    return _URL_CREDENTIALS.sub("", text)


def _http_urls(locations: Iterable[str]) -> list[str]:
    urls = (_INDEX_NAME.sub("", location) for location in locations)
    return [url for url in urls if urlsplit(url).scheme in ("http", "https")]
