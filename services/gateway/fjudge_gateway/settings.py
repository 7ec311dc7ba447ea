"""The gateway's settings, which are read once, at start, from FJUDGE_* variables."""

from dataclasses import dataclass, field

from fjudge import monitoring, settings
from fjudge.errors import HostError
from fjudge.kinds.registry import KINDS

_MIN_ADMIN_TOKEN_LENGTH = 20
_DAY_S = 24 * 3600


@dataclass(frozen=True, kw_only=True)
class TlsSettings:
    """The address and the certificate with which the gateway serves HTTPS, in addition to plain HTTP."""

    host: str
    port: int
    certificate_file: str
    key_file: str


@dataclass(frozen=True, kw_only=True)
class GatewaySettings:
    """The settings of one gateway. Fields that can hold a password or a token are left out of its `repr`."""

    database_url: str = field(repr=False)
    store_url: str = field(repr=False)
    broker_url: str = field(repr=False)
    admin_token: str | None = field(repr=False)
    ca_file: str | None  # the certificates that verify the broker, the store and webhooks' destinations

    host: str
    port: int
    tls: TlsSettings | None
    has_metrics_port: bool
    public_kinds: frozenset[str]  # the kinds of problem whose pages need no sign-in

    max_source_bytes: int
    max_batch_bytes: int
    max_file_bytes: int
    lease_s: float
    check_problems: bool  # whether each new problem version is checked without being asked

    webhook_origins: list[str]  # the origins that webhooks may be sent to
    webhook_retry_s: float  # the delay after the first failed delivery

    gc_every_s: float
    gc_grace_s: float
    retention_s: float | None  # None means that files never expire

    episode_start_s: float
    episode_idle_s: float
    episode_mcp_idle_s: float  # for an episode that is played at its MCP URL, whose agent cannot ping
    episode_max_s: float
    workspace_network: bool

    @classmethod
    def from_environment(cls) -> "GatewaySettings":
        """Read the settings. Raise HostError for a variable that is missing or invalid."""
        host = settings.text("HOST", "127.0.0.1")
        port = settings.number("PORT", settings.DEFAULT_PORT)
        return cls(
            database_url=settings.text("DATABASE_URL"),
            store_url=settings.text("STORE_URL"),
            admin_token=_read_admin_token(),
            broker_url=settings.text("BROKER_URL"),
            host=host,
            port=port,
            tls=_read_tls(host, port),
            has_metrics_port=monitoring.is_enabled(),
            public_kinds=_read_public_kinds(),
            max_source_bytes=settings.number("MAX_SOURCE_BYTES", 2 << 20),
            max_batch_bytes=settings.number("MAX_BATCH_BYTES", 64 << 20),
            max_file_bytes=settings.number("MAX_FILE_BYTES", 64 << 30),
            lease_s=settings.number("LEASE_S", 15.0),
            check_problems=settings.switch("CHECK_PROBLEMS", True),
            webhook_origins=settings.listed("WEBHOOK_ALLOW"),
            webhook_retry_s=settings.number("WEBHOOK_RETRY_S", 2.0),
            ca_file=settings.text("CA_FILE", "") or None,
            gc_every_s=settings.number("GC_EVERY_S", 300.0),
            gc_grace_s=settings.number("GC_GRACE_S", 600.0),
            retention_s=_read_retention_s(),
            episode_start_s=settings.number("EPISODE_START_S", 3600.0),
            episode_idle_s=settings.number("EPISODE_IDLE_S", 900.0),
            episode_mcp_idle_s=settings.number("EPISODE_MCP_IDLE_S", 2 * 3600.0),
            episode_max_s=settings.number("EPISODE_MAX_S", 24 * 3600.0),
            workspace_network=settings.switch("WORKSPACE_NETWORK", True),
        )


def _read_admin_token() -> str | None:
    token = settings.text("ADMIN_TOKEN", "")
    if token and len(token) < _MIN_ADMIN_TOKEN_LENGTH:
        raise HostError(f"FJUDGE_ADMIN_TOKEN must have at least {_MIN_ADMIN_TOKEN_LENGTH} characters")
    return token or None


def _read_public_kinds() -> frozenset[str]:
    """Return the kinds that the operator has named, and those that become public when their round opens."""
    named = settings.listed("PUBLIC_KINDS")
    if unknown := set(named).difference(KINDS, ["all"]):
        raise HostError(f"FJUDGE_PUBLIC_KINDS must be all, or some of {', '.join(KINDS)}; not {min(unknown)!r}")
    return frozenset(name for name, kind in KINDS.items() if kind.in_rounds or name in named or "all" in named)


def _read_tls(http_host: str, http_port: int) -> TlsSettings | None:
    certificate_file = settings.text("TLS_CERT", "")
    if not certificate_file:
        return None
    return TlsSettings(
        host=settings.text("TLS_HOST", http_host),
        port=settings.number("TLS_PORT", http_port + 1),
        certificate_file=certificate_file,
        key_file=settings.text("TLS_KEY", certificate_file),
    )


def _read_retention_s() -> float | None:
    if not settings.text("KEEP_DAYS", ""):
        return None
    return settings.number("KEEP_DAYS", 1.0) * _DAY_S
