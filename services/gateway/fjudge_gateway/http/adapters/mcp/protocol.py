"""MCP's JSON-RPC messages, and the rules that each version of the protocol sets for a request."""

import base64
import ipaddress
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web
from msgspec import UNSET, Meta, Struct, UnsetType

from fjudge import __version__
from fjudge.workspaces import mcp_tools
from fjudge_gateway.refusal import Forbidden

HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN_VERSION = "2026-07-28"  # it has no handshake: each request names its version
SERVER_INFO = {"name": mcp_tools.SERVER_NAME, "version": __version__}

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022

_VERSION_HEADER = "MCP-Protocol-Version"
_VERSION_WITHOUT_HEADER = "2025-03-26"
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
_SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"

Id = Annotated[str, Meta(max_length=500)] | int  # bounded, because it comes back in a header as part of an event's id


class Params(Struct, frozen=True, rename="camel"):
    """The parameters that this server reads, of any method."""

    meta: dict[str, Any] = msgspec.field(default={}, name="_meta")
    protocol_version: Any = None
    name: Any = None
    arguments: Any = None
    request_id: Any = None  # of the request that a notification cancels


class Message(Struct, frozen=True):
    """A request, or a notification if it has no id."""

    jsonrpc: Literal["2.0"]
    method: str
    id: Id | UnsetType = UNSET
    params: Params | None = None


class ProtocolError(Exception):
    """A request that breaks the protocol. It is answered with a JSON-RPC error."""

    def __init__(self, code: int, message: str, *, status: int = 400, data: object = UNSET) -> None:
        super().__init__(message)
        self.status = status
        self.error = _Error(code, message, data)


class _Error(Struct, frozen=True):
    code: int
    message: str
    data: object = UNSET


def check_origin(request: web.Request) -> None:
    """Refuse a request from a web page, unless that page is the gateway's own.

    After DNS rebinding, a hostile page's origin matches the `Host` header too. That needs a name, and fails over TLS.
    """
    own = {f"https://{request.host}"}
    name = request.host.rpartition("]")[0].removeprefix("[") or request.host.partition(":")[0]
    if name == "localhost" or _is_address(name):
        own.add(f"http://{request.host}")
    if not own.issuperset(request.headers.getall("Origin", ())):
        raise Forbidden("a page of this origin may not use MCP", field="Origin")


def version_of(request: web.Request, message: Message) -> str:
    """Return the version of the protocol that a message uses. Raise ProtocolError if it breaks that version's rules."""
    version = request.headers.get(_VERSION_HEADER, _VERSION_WITHOUT_HEADER)
    params = message.params or Params()
    if message.method == "initialize" and _VERSION_KEY not in params.meta:
        return params.protocol_version if params.protocol_version in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[-1]
    if params.meta.get(_VERSION_KEY, version) != version:
        raise ProtocolError(HEADER_MISMATCH, f"the {_VERSION_HEADER} header does not match the version in `_meta`")
    if version in HANDSHAKE_VERSIONS:
        return version
    if version != MODERN_VERSION:
        versions = {"supported": [MODERN_VERSION, *HANDSHAKE_VERSIONS], "requested": _printable(version)}
        raise ProtocolError(UNSUPPORTED_VERSION, "this version of the protocol is not supported", data=versions)
    if message.id is not UNSET:
        if missing := [key for key in (_VERSION_KEY, _CAPABILITIES_KEY) if key not in params.meta]:
            raise ProtocolError(INVALID_PARAMS, f"`_meta` lacks {' and '.join(missing)}")
        _check_mirrored(request, "Mcp-Method", message.method)
        if message.method == "tools/call" and isinstance(params.name, str):
            _check_mirrored(request, "Mcp-Name", params.name)
    return version


def encode_result(request_id: Id, version: str, result: dict[str, Any]) -> bytes:
    if version == MODERN_VERSION:
        meta = {**result.get("_meta", {}), _SERVER_INFO_KEY: SERVER_INFO}
        result = {**result, "resultType": "complete", "_meta": meta}
    return msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, "result": result})


def encode_error(request_id: Id | None, error: ProtocolError) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, "error": error.error})


def encode_progress(token: Id, progress: float) -> bytes:
    params = {"progressToken": token, "progress": progress}
    return msgspec.json.encode({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})


def json_response(body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, content_type="application/json")


def _check_mirrored(request: web.Request, header: str, value: str) -> None:
    """Require a header to repeat a value of the body, since a proxy may have acted on the header."""
    wrapped = f"=?base64?{base64.b64encode(value.encode()).decode()}?="
    if request.headers.getall(header, []) not in ([value], [wrapped]):
        raise ProtocolError(HEADER_MISMATCH, f"the {header} header is missing, or does not match the body")


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _printable(header: str) -> str:
    return header[:200].encode(errors="replace").decode()
