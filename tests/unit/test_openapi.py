"""The OpenAPI document describes every field, parameter and error, and its examples fit their schemas."""

import jsonschema_rs
import pytest

from fjudge.workspaces import tools
from fjudge_gateway.http import app
from fjudge_gateway.http.openapi import document
from tests.support.schemas import undescribed_fields

DOCUMENT = document.generate(app.API)
OPERATIONS = {
    f"{method.upper()} {path}": operation
    for path, methods in DOCUMENT["paths"].items()
    for method, operation in methods.items()
}


def bodies():
    """Yield each request's and response's description for one media type, with a name and that type."""
    for name, operation in OPERATIONS.items():
        for place, body in {"request": operation.get("requestBody", {}), **operation["responses"]}.items():
            for media_type, media in body.get("content", {}).items():
                yield f"{name} {place}", media_type, media


def examples_of(media):
    named = [example["value"] for example in media.get("examples", {}).values()]
    return [media["example"]] if "example" in media else named


def test_every_field_has_a_description():
    assert list(undescribed_fields(DOCUMENT)) == []


def test_every_argument_of_an_episodes_tools_has_a_description():
    assert list(undescribed_fields({tool.name: tool.input_schema for tool in tools.describe()})) == []


def test_every_parameter_has_a_description():
    """A query's come from `doc` on its type's fields, and a path's from openapi/paths.py."""
    undescribed = [
        f"{name}: {parameter['name']}"
        for name, operation in OPERATIONS.items()
        for parameter in operation["parameters"]
        if not parameter.get("description")
    ]
    assert undescribed == []


def test_every_operation_has_a_summary_and_one_tag():
    assert [name for name, each in OPERATIONS.items() if not each["summary"] or len(each["tags"]) != 1] == []
    assert {each["tags"][0] for each in OPERATIONS.values()} == {tag["name"] for tag in DOCUMENT["tags"]}


def test_every_json_body_has_an_example():
    assert [name for name, media_type, media in bodies() if "json" in media_type and not examples_of(media)] == []


def test_every_example_fits_its_schema():
    described = [(name, media) for name, _, media in bodies()]
    described += [(name, parameter) for name, each in OPERATIONS.items() for parameter in each["parameters"]]
    validators = {}
    misfits = []
    for name, media in described:
        for example in examples_of(media):
            if (key := repr(media["schema"])) not in validators:
                schema = media["schema"] | {"components": DOCUMENT["components"]}
                validators[key] = jsonschema_rs.Draft202012Validator(schema, validate_formats=True)
            misfits += [f"{name}: {error.message}" for error in validators[key].iter_errors(example)]
    assert misfits == []


@pytest.mark.parametrize(
    ("name", "statuses"),
    [
        ("GET /healthz", "200"),
        ("GET /readyz", "200 503"),
        ("GET /api/v1/team", "200 401 403 500 503"),
        ("GET /api/v1/problems/{id}", "200 401 404 422 500 503"),
        ("GET /api/v1/submissions/{id}/source", "200 401 403 404 410 422 500 503"),
        ("POST /api/v1/submissions", "202 400 401 403 404 409 413 415 422 429 500 503"),
    ],
)
def test_an_operation_lists_only_the_statuses_that_it_can_give(name, statuses):
    assert list(OPERATIONS[name]["responses"]) == statuses.split()
