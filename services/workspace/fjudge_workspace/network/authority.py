"""The certificate authority with which the proxy ends TLS. It lasts as long as the worker, whose jails trust it."""

import functools
import ssl

import trustme

from fjudge_workspace.network.allowlist import Refusal

_CACHED_CONTEXTS = 128


class Authority:
    def __init__(self) -> None:
        # Its key never leaves this process's memory.
        self._ca = trustme.CA(path_length=0, organization_name="Frontier Judge", organization_unit_name="workspace CA")
        self.certificate = self._ca.cert_pem.bytes().decode()
        self.server_context = functools.lru_cache(_CACHED_CONTEXTS)(self._server_context)

    def _server_context(self, *hosts: str) -> ssl.SSLContext:
        """Return a TLS context that presents a certificate for these names or addresses."""
        try:
            certificate = self._ca.issue_cert(
                *hosts, organization_name="Frontier Judge", organization_unit_name="workspace proxy"
            )
        except ValueError:
            raise Refusal(400, f"no certificate can name {hosts[0]}") from None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        context.num_tickets = 0
        certificate.configure_cert(context)
        return context
