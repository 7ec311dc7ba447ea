"""Generates the OpenAPI document from the route table and its msgspec types."""

import asyncio
import inspect
import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web

from fjudge import __version__, api
from fjudge_gateway.db.idempotency import HEADER
from fjudge_gateway.http import statuses
from fjudge_gateway.http.openapi import errors, example_requests, example_responses, paths
from fjudge_gateway.http.routing import Access, Call, Route

_INTRODUCTION = Path(__file__).with_name("introduction.md")
_TOKEN_SCHEME = {
    "type": "http",
    "scheme": "bearer",
    "description": "A token's secret, which is sent as `Authorization: Bearer TOKEN`.",
}
_WHO_MAY_CALL = {
    Access.ANYONE: "No token is needed.",
    Access.TOKEN: "It needs an agent's or an operator's token.",
    Access.OPERATOR: "It needs an operator's token.",
    Access.RUN: "It needs a run's token.",
    Access.TOKEN_OR_RUN: "It needs an agent's, an operator's or a run's token.",
}
# It has no example, because a viewer would send that same key with every request.
_KEY_PARAMETER: dict[str, Any] = {
    "name": HEADER,
    "in": "header",
    "description": "Any text that is unique to this request, such as a UUID. A retry with it has no further effect.",
    "schema": msgspec.json.schema(api.Label),
}


def route_for(routes: Sequence[Route]) -> Route:
    """Return the route that serves the OpenAPI document of `routes`. It is generated at the first request."""
    lock = asyncio.Lock()
    encoded = b""

    async def get_document(call: Call) -> web.Response:
        nonlocal encoded
        async with lock:
            encoded = encoded or msgspec.json.encode(await asyncio.to_thread(generate, routes))
        return web.Response(body=encoded, content_type="application/json")

    return Route("GET", "/api/v1/openapi.json", get_document, Access.ANYONE)


def generate(routes: Sequence[Route]) -> dict[str, Any]:
    """Return the OpenAPI document of `routes`."""
    types = _json_types(routes)
    references, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    _type_enums(components)
    schemas = dict(zip(types, references, strict=True))
    operations: dict[str, dict[str, Any]] = {}
    for route in routes:
        operations.setdefault(paths.template_of(route), {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Frontier Judge", "version": __version__, "description": _INTRODUCTION.read_text("utf-8")},
        "tags": [{"name": tag.name, "description": tag.description} for tag in paths.TAGS],
        "paths": operations,
        "components": {"schemas": dict(sorted(components.items())), "securitySchemes": {"token": _TOKEN_SCHEME}},
    }


def _json_types(routes: Sequence[Route]) -> list[Any]:
    """Return the distinct types of the routes' JSON bodies and responses."""
    types: list[Any] = [api.ErrorDocument]
    for route in routes:
        for content in (route.documented_body, route.documented_response):
            if content and not isinstance(content, str) and content not in types:  # a string is a media type
                types.append(content)
    return types


def _type_enums(schema: object) -> None:
    """Give each choice of strings its type. msgspec leaves it out, and viewers then show the type as "any"."""
    if isinstance(schema, dict):
        if isinstance(choices := schema.get("enum"), list) and all(isinstance(choice, str) for choice in choices):
            schema["type"] = "string"
        _type_enums(list(schema.values()))
    elif isinstance(schema, list):
        for part in schema:
            _type_enums(part)


def _operation(route: Route, schemas: Mapping[Any, Any]) -> dict[str, Any]:
    summary, *details = re.split(r"(?<=\.)\s+", inspect.getdoc(route.handler) or "", maxsplit=1)
    operation: dict[str, Any] = {
        "operationId": route.handler.__name__,
        "tags": paths.tags_of(route),
        "summary": f"{summary} Operators only." if route.access == Access.OPERATOR else summary,
        "description": "\n\n".join([*details, _WHO_MAY_CALL[route.access]]),
        "security": [] if route.access == Access.ANYONE else [{"token": []}],
        "parameters": _parameters(route),
        "responses": dict(sorted((_successes(route, schemas) | _errors(route, schemas)).items())),
    }
    if content := _body_content(route, schemas):
        operation["requestBody"] = {"required": True, "content": content}
    return operation


def _body_content(route: Route, schemas: Mapping[Any, Any]) -> dict[str, Any]:
    """Describe the bodies that a route accepts, by media type."""
    content = {}
    if route.documented_body:
        content["application/json"] = _media(schemas[route.documented_body], example_requests.body_for(route))
    for media_type, schema in route.other_bodies.items():
        example = example_requests.other_body_for(route)
        content[media_type] = _media(_with_examples_of_parts(schema, example), example)
    return content


def _with_examples_of_parts(schema: Mapping[str, Any], example: object) -> Mapping[str, Any]:
    """Repeat a form's example in each of its parts, which is where Swagger UI looks when it fills in the form."""
    if "properties" not in schema or not isinstance(example, dict):
        return schema
    parts = {name: part | {"examples": [example[name]]} for name, part in schema["properties"].items()}
    return {**schema, "properties": parts}


def _successes(route: Route, schemas: Mapping[Any, Any]) -> dict[str, Any]:
    """Describe the responses that are not error documents, by status."""
    success: dict[str, Any] = {"description": HTTPStatus(route.status).phrase}
    example = example_responses.response_for(route)
    if isinstance(route.documented_response, str):
        # The schema is empty, because tools would check each event of a stream against it.
        success["content"] = {route.documented_response: _media({}, example) if example else {}}
    elif route.documented_response:
        success["content"] = {"application/json": _media(schemas[route.documented_response], example)}
    responses = {str(route.status): success}
    for status, (cause, record) in route.other_responses.items():
        responses[str(status)] = {"description": cause}
        if record is not None:
            responses[str(status)]["content"] = {"application/json": _media(schemas[type(record)], record)}
    return responses


def _errors(route: Route, schemas: Mapping[Any, Any]) -> dict[str, Any]:
    """Describe a route's error responses by status, each with its causes and an example of each cause."""
    responses = {}
    for status, failures in errors.by_status(route).items():
        examples = {
            f"cause{number}": {"summary": cause.replace("`", ""), "value": msgspec.to_builtins(failure.document())}
            for number, (cause, failure) in enumerate(failures.items(), 1)
        }
        response: dict[str, Any] = {
            "description": "\n".join(f"- {cause}" for cause in failures) if len(failures) > 1 else next(iter(failures)),
            "content": {statuses.PROBLEM_JSON: {"schema": schemas[api.ErrorDocument], "examples": examples}},
        }
        if headers := {name: errors.HEADERS[name] for failure in failures.values() for name in failure.headers or ()}:
            response["headers"] = headers
        responses[str(status)] = response
    return responses


def _media(schema: Mapping[str, Any], example: object) -> dict[str, Any]:
    return {"schema": schema} if example is None else {"schema": schema, "example": msgspec.to_builtins(example)}


def _parameters(route: Route) -> list[dict[str, Any]]:
    parameters: list[dict[str, Any]] = []
    for name, meaning in paths.parameters_of(route).items():
        parameter = {"name": name, "in": "path", "required": True, "schema": msgspec.json.schema(api.Label)}
        if meaning:
            parameter |= {"description": meaning.description, "example": meaning.example}
        parameters.append(parameter)
    if route.idempotent:
        parameters.append(_KEY_PARAMETER)
    if route.query_type:
        query = msgspec.json.schema(route.query_type)["$defs"][route.query_type.__name__]
        _type_enums(query)
        for name, field in query["properties"].items():
            schema = _without_null(field)
            parameter = {"name": name, "in": "query", "description": schema.pop("description", ""), "schema": schema}
            parameters.append(parameter | {"required": True} if name in query["required"] else parameter)
    return parameters


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    """Return the schema of an optional field's value. A URL cannot express null, so that alternative is left out."""
    alternatives: list[dict[str, Any]] = schema.get("anyOf", [])
    for alternative in alternatives:
        if alternative.get("type") != "null":
            return alternative | {key: value for key, value in schema.items() if key != "anyOf" and value is not None}
    return dict(schema)
