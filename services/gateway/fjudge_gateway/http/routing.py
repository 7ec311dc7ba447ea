"""Describes routes as data, so that one table both dispatches requests and generates the OpenAPI document."""

import enum
import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, get_type_hints

from aiohttp import web

from fjudge_gateway.auth.tokens import Caller
from fjudge_gateway.db.idempotency import Key
from fjudge_gateway.gateway import Gateway
from fjudge_gateway.refusal import Refusal
from fjudge_gateway.streaming.scratch import Scratch


class Access(enum.Enum):
    """Who may call a route. An episode's token works only where it is named."""

    ANYONE = enum.auto()  # no token is needed
    TOKEN = enum.auto()  # any token except a run's
    OPERATOR = enum.auto()  # only an operator's token
    RUN = enum.auto()  # only a run's token
    TOKEN_OR_RUN = enum.auto()  # any token, even a run's
    TOKEN_OR_EPISODE = enum.auto()  # any token except a run's, or the token of the episode in the path
    TOKEN_IF_ANY = enum.auto()  # no token, or else any except a run's
    # The last two are for the site's pages, and only they accept its cookie.
    VISITOR = enum.auto()  # anyone, whether signed in or not
    SIGNED_IN = enum.auto()  # the cookie, or any token except a run's


@dataclass(frozen=True)
class Call:
    """An authorised request, with everything that its handler needs."""

    gateway: Gateway
    request: web.Request
    caller: Caller
    key: Key  # the idempotency key; its text is None unless the route is `idempotent`
    scratch: Scratch  # temporary files, which are deleted when the handler returns

    def path(self, name: str) -> str:
        """Return the value of a parameter in the route's path."""
        return self.request.match_info[name]


type Handler = Callable[..., Awaitable[object]]
type Causes = Mapping[str, Refusal]  # a sentence that says when a request is refused, and an example of that refusal


@dataclass(frozen=True)
class Route:
    """A method and a path, with the handler that serves them.

    A handler takes `call`. It may also take `query` and `body`: the URL's query and the JSON body are then decoded into
    the types that those parameters are annotated with. It returns a record, which is sent as JSON, or a response that
    it made itself. In the OpenAPI document, its name is the operation's id, and its docstring's first sentence the
    summary.
    """

    method: str
    path: str
    handler: Handler
    access: Access = Access.TOKEN
    status: int = 200  # the status on success
    max_body_bytes: int = 1 << 20  # the size limit of a body that is decoded into the `body` parameter
    idempotent: bool = False  # the handler creates something, and so passes its call's `key` to `idempotency.once`
    long_poll: bool = False  # it only reads, and waiting clients repeat it, so `KnownCallers` authenticates it
    logged: bool | None = None  # overrides `is_logged`
    # The remaining fields are only for the OpenAPI document.
    refuses: Causes = field(default_factory=dict)  # the errors that `openapi/errors.py` cannot derive from the rest
    # These describe a body that the handler reads itself, and a response that it builds itself.
    raw_json_body: Any = None  # the type of the JSON body
    other_bodies: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # JSON Schemas, by media type
    raw_response: Any = None  # a type if the response is JSON, and otherwise a media type
    # Further statuses that come with no error document, each with its cause and an example of its body, or None.
    other_responses: Mapping[int, tuple[str, object]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        parameters = inspect.signature(self.handler).parameters.keys()
        allowed_parameters = {"call", "query", "body"} & self._annotations.keys()
        if "call" not in parameters or not parameters <= allowed_parameters:
            raise TypeError(
                f"{self.handler.__name__} must take `call`, may take `query` and `body`, and must annotate them"
            )
        if self.body_type and self.raw_json_body:
            raise TypeError(f"{self.handler.__name__} takes `body`, so it cannot also read the body by itself")

    @functools.cached_property
    def _annotations(self) -> dict[str, Any]:
        return get_type_hints(self.handler, include_extras=True)

    @property
    def query_type(self) -> Any:
        return self._annotations.get("query")

    @property
    def body_type(self) -> Any:
        return self._annotations.get("body")

    @property
    def documented_body(self) -> Any:
        """The type of the JSON body that clients send, or None."""
        return self.body_type or self.raw_json_body

    @property
    def documented_response(self) -> Any:
        """The type of a JSON response, the media type of any other response, or None if the response has no body."""
        return_type = self._annotations["return"]
        return self.raw_response if return_type in (web.Response, web.StreamResponse) else return_type

    @property
    def is_logged(self) -> bool:
        """Whether an operator's call goes in the log of actions. The default is to log operator-only changes."""
        if self.logged is not None:
            return self.logged
        return self.access == Access.OPERATOR and self.method != "GET"


class Routes(list[Route]):
    """The routes of one module, in the order in which they were added."""

    def add[H: Handler](self, method: str, path: str, **options: Any) -> Callable[[H], H]:
        """Return a decorator that adds a route for a handler. `options` are further fields of `Route`."""

        def register(handler: H) -> H:
            self.append(Route(method, path, handler, **options))
            return handler

        return register
