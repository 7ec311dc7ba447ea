"""Works out what a jail needs for each kind of network access: its files, its variables, its firewall and its proxy."""

import contextlib
import dataclasses
import runpy
import ssl
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from fjudge import api
from fjudge.environments import index
from fjudge.environments.mounting import JailContents
from fjudge.errors import HostError, OutsideError
from fjudge.programs import runtime
from fjudge.sandbox import Jail, Network, network
from fjudge.worker.index_settings import IndexSettings
from fjudge.worker.settings import ExecutorSettings
from fjudge_workspace.network.allowlist import Allowlist, Index
from fjudge_workspace.network.authority import Authority
from fjudge_workspace.network.proxy import Proxy
from fjudge_workspace.network.upstream import Routes

PROXY_ADDRESS = ("127.0.0.1", 880)  # a jail's programs cannot listen below port 1024, so none of theirs is taken
_PROXY_URL = "http://{}:{}".format(*PROXY_ADDRESS)
_OWN_HOSTS = "localhost,127.0.0.1,127.0.0.0/8,::1,0.0.0.0,jail"
_PROXY_VARIABLES = {"http_proxy": _PROXY_URL, "https_proxy": _PROXY_URL, "no_proxy": _OWN_HOSTS}
_PROXY_VARIABLES |= {name.upper(): value for name, value in _PROXY_VARIABLES.items()}
_PIP_INDEX_MODULE = "lib/python{}/site-packages/pip/_internal/models/index.py"


@dataclass(frozen=True)
class Access:
    """The network access of one jail."""

    contents: JailContents = field(default_factory=JailContents)
    egress: Network | None = None
    proxy: Proxy | None = None
    addresses: Sequence[tuple[str, int]] = ()  # in the jail, at which the proxy listens

    @contextlib.asynccontextmanager
    async def serving(self, jail: Jail) -> AsyncIterator[None]:
        """Wait until the jail is ready, and serve its proxy, if it has one, until the block ends."""
        await jail.ready()
        async with self.proxy.serving(await jail.listen(self.addresses)) if self.proxy else contextlib.nullcontext():
            yield


@dataclass(frozen=True)
class Networks:
    """What all of a worker's jails share of their network access."""

    allowlist: Allowlist
    routes: Routes
    authority: Authority
    sources: JailContents  # tells pip and uv where the packages are. It has no credentials
    certificates: str  # those that the operator trusts
    configured_indexes: Sequence[Index]  # without pip's default

    @classmethod
    def create(cls, settings: ExecutorSettings, servers: Sequence[tuple[str, int]]) -> Self:
        """Raise HostError if a setting is invalid. This may install a Python, and so block for a long time."""
        packages = settings.package_index
        certificates = index.trusted_certificates(packages)
        try:
            urls = index.sources(packages).urls
            configured = [Index.parse(url, is_one_page=url in packages.find_links) for url in urls]
            sources = _sources_for_agents(packages, configured)
        except ValueError:  # its message may quote a password
            raise HostError(
                "a package index's URL is not valid. Percent-encode its password, and any @ in its path"
            ) from None
        default = [
            each for each in _default_indexes(sources, configured) if each.origin.host not in settings.egress.refused
        ]
        return cls(
            allowlist=Allowlist([*configured, *default], settings.egress, servers),
            routes=Routes(packages, _client_context(certificates)),
            authority=Authority(),
            sources=sources,
            certificates=certificates,
            configured_indexes=configured,
        )

    async def access(self, kind: api.NetworkAccess, scratch: Path) -> Access:
        if kind == "none":
            return Access()
        if kind == "allowlist":
            return self._through_proxy(self.allowlist, self.authority.certificate, scratch)
        listed = self.allowlist.hosts.allowed
        if not self.routes.settings.proxies and not any(each.authorization for each in self.configured_indexes):
            egress = await self._egress([*listed, *(each.origin.endpoint for each in self.configured_indexes)])
            return Access(self.sources | index.trusting(self.certificates, scratch), egress)
        # Only the proxy has the way to the indexes. Programs send it everything, so it must serve any public host.
        allowlist = dataclasses.replace(self.allowlist, any_public_host=True)
        access = self._through_proxy(allowlist, f"{self.certificates}\n{self.authority.certificate}", scratch)
        return dataclasses.replace(access, egress=await self._egress(listed, access.addresses))

    def _through_proxy(self, allowlist: Allowlist, certificates: str, scratch: Path) -> Access:
        return Access(
            contents=self.sources | index.trusting(certificates, scratch) | JailContents(variables=_PROXY_VARIABLES),
            proxy=Proxy(allowlist, self.routes, self.authority),
            addresses=list(dict.fromkeys([PROXY_ADDRESS, *allowlist.loopback_addresses()])),
        )

    async def _egress(self, endpoints: Sequence[tuple[str, int]], taken: Sequence[tuple[str, int]] = ()) -> Network:
        """Return the open network, with these endpoints too, apart from the addresses that the proxy has `taken`."""
        allowed = []
        for host, port in dict.fromkeys(endpoints):
            with contextlib.suppress(OutsideError):  # an episode can do without a host that cannot be looked up
                allowed += [(address, port) for address in await network.resolve(host)]
        return Network(tuple(each for each in allowed if each not in taken), self.allowlist.hosts.refused)


def _sources_for_agents(settings: IndexSettings, indexes: Sequence[Index]) -> JailContents:
    """Return the operator's settings for pip and uv, without its credentials and without its own proxy."""
    contents = index.sources(settings).contents
    variables = {name: index.without_credentials(value) for name, value in contents.variables.items()}
    variables = {name: value for name, value in variables.items() if name not in _PROXY_VARIABLES}
    if plain := [each.origin.authority for each in indexes if each.origin.scheme == "http"]:
        variables["PIP_TRUSTED_HOST"] = " ".join(plain)  # pip would otherwise ignore an index that has no TLS
    return JailContents(contents.folders, variables)


def _default_indexes(sources: JailContents, configured: Sequence[Index]) -> list[Index]:
    """Return pip's default index and the host of its files, if a jail's pip will use that index."""
    python = runtime.VERSIONS[0]
    default = runpy.run_path(str(runtime.prefix(python) / _PIP_INDEX_MODULE.format(python)))["PyPI"]
    has_own_main_index = "PIP_INDEX_URL" in sources.variables
    if has_own_main_index and all(each.origin.host != urlsplit(default.url).hostname for each in configured):
        return []
    return [Index.parse(default.simple_url), Index.parse(f"https://{default.file_storage_domain}")]


def _client_context(certificates: str) -> ssl.SSLContext:
    """Return a TLS context that trusts only these certificates."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if certificates.strip():
        try:
            context.load_verify_locations(cadata=certificates.encode("ascii", "ignore").decode())
        except ssl.SSLError as error:
            raise HostError(f"the certificates for the package index cannot be read: {error}") from error
    return context
