"""Takes snapshots of what users and stored data depend on. `python -m tests.snapshots.take` records them again.

The snapshots leave out help texts, examples and descriptions, except those of an episode's tools, which agents read.
"""

import inspect
import json
from pathlib import Path

import click
import msgspec
import msgspec.inspect

from fjudge import api, client, records
from fjudge.environments.jobs import BUILD_ENVIRONMENT
from fjudge.jobs import JobSpec
from fjudge.kinds.algorithmic import spec as algorithmic
from fjudge.kinds.algorithmic.jobs import BUILD, DIAGNOSE, GRADE
from fjudge.kinds.base import SubmittedSolution
from fjudge.kinds.optimization import spec as optimization
from fjudge.kinds.optimization.jobs import CHECK, INSPECT, SOLVE
from fjudge.kinds.paper import spec as paper
from fjudge.kinds.paper.jobs import JUDGE_PATCH
from fjudge.kinds.registry import find_problems, kind_of
from fjudge.kinds.research import spec as research
from fjudge.kinds.research.jobs import EVALUATE, FIND_GPU
from fjudge.workspaces import tools
from fjudge_cli.importing import examples_folder
from fjudge_cli.main import fjudge
from fjudge_gateway.http import app, console
from fjudge_gateway.http.openapi import document, viewer
from fjudge_gateway.submissions.intake import Group

RECORDED = Path(__file__).with_name("recorded")


def openapi_document():
    described = _without_prose(document.generate(app.API))
    paths = described["paths"]
    operations = {f"{method.upper()} {path}": paths[path][method] for path in paths for method in paths[path]}
    for operation in operations.values():  # all errors have the same body, so only their statuses are recorded
        operation["responses"] = {
            status: part if status < "400" else {} for status, part in operation["responses"].items()
        }
    return operations | described["components"]["schemas"] | described["components"]["securitySchemes"]


def routes():
    """Every route, the adapters' included, with who may call it and its status on success."""
    every = (*app.API, *viewer.routes, *app.ADAPTERS, *console.routes, *app.site.ROUTES)
    return {f"{route.method} {route.path}": f"{route.access.name} {route.status}" for route in every}


def api_names():
    return {name: _fields(getattr(api, name)) for name in api.__all__}


def client_calls():
    methods = inspect.getmembers(client.Client, inspect.isfunction)
    public = {name: _parameters(method) for name, method in methods if name == "__init__" or not name.startswith("_")}
    return {"__all__": sorted(client.__all__), **public}


def commands(command=fjudge, path="fjudge"):
    found = {path: [_option(parameter) for parameter in command.params]}
    for name, subcommand in getattr(command, "commands", {}).items():
        found |= commands(subcommand, f"{path} {name}")
    return found


def episode_tools():
    by_name = {tool.name: tool for tool in tools.describe()}
    changed = {f"{tool.name}, with evaluations": tool for tool in tools.describe(2) if tool != by_name.get(tool.name)}
    return msgspec.to_builtins(by_name | changed)


def example_versions():
    return {problem.id: problem.version for problem in _examples()}


def shared_job_keys():
    """The key of each shared job that an example asks for, on its import and on the first step of a submission."""
    source = records.Blob.of_bytes(records.Bucket.SUBMISSIONS, b"a solution")
    keys = {}
    for problem in _examples():
        kind = kind_of(problem.id)
        first_step = kind.step(problem, SubmittedSolution(problem.official_suite, {kind.submission_file: source}), {})
        jobs = {**kind.prepare(problem), **first_step}
        keys[problem.id] = {name: records.digest_of(job) for name, job in jobs.items() if job.shared}
    return keys


def stored_fields():
    """The field names and defaults of the records that the database holds as JSON. Class names are not stored."""
    shared = {"manifest": records.Manifest, "outcome": records.Outcome, "provenance": records.Provenance}
    shapes = shared | {"job": JobSpec, "group": Group}
    shapes |= {"algorithmic": algorithmic.Spec, "optimization": optimization.Spec}
    shapes |= {"research": research.Spec, "paper": paper.Spec}
    job_types = [BUILD, GRADE, DIAGNOSE, BUILD_ENVIRONMENT]
    job_types += [INSPECT, SOLVE, CHECK]
    job_types += [EVALUATE, FIND_GPU, JUDGE_PATCH]
    for job_type in job_types:
        shapes[f"{job_type.name} on {job_type.queue}: input"] = job_type.input_type
        shapes[f"{job_type.name} on {job_type.queue}: result"] = job_type.result_type
    return {name: _nested_fields(msgspec.inspect.type_info(shape)) for name, shape in shapes.items()}


SNAPSHOTS = [
    openapi_document,
    routes,
    api_names,
    client_calls,
    commands,
    episode_tools,
    example_versions,
    shared_job_keys,
    stored_fields,
]


def _examples():
    for problem_id, folder in find_problems(examples_folder()).items():
        yield kind_of(problem_id).load(problem_id, folder, ()).problem


def _without_prose(part):
    if isinstance(part, list):
        return [_without_prose(item) for item in part]
    if not isinstance(part, dict):
        return part
    prose = [key for key in ("summary", "description") if isinstance(part.get(key), str)]
    return {key: _without_prose(value) for key, value in part.items() if key not in (*prose, "example", "examples")}


def _fields(value):
    return _parameters(value) if isinstance(value, type) and issubclass(value, msgspec.Struct) else None


def _parameters(function):
    signature = inspect.signature(function)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def _option(parameter):
    name = "/".join(parameter.opts + parameter.secondary_opts)
    if isinstance(parameter, click.Argument):
        name = "ARGUMENT" + ("..." if parameter.nargs < 0 else "")
    choices = "|".join(map(str, getattr(parameter.type, "choices", ())))
    default = parameter.default if isinstance(parameter.default, int | float | str) else None
    facts = {"required": parameter.required, "multiple": parameter.multiple, "choices": choices, "default": default}
    return " ".join([name, *(f"{fact}={value}" for fact, value in facts.items() if value)])


def _nested_fields(info, prefix=""):
    """A line for each field at any depth, such as `cases.ratio = 0.0`."""
    if not hasattr(info, "fields"):
        inner = [getattr(info, part) for part in ("type", "item_type", "value_type") if hasattr(info, part)]
        return [line for each in (*inner, *getattr(info, "types", ())) for line in _nested_fields(each, prefix)]
    if info.cls is records.Blob and prefix:
        return []
    lines = []
    for field in info.fields:
        default = "" if field.default is msgspec.NODEFAULT else f" = {msgspec.json.encode(field.default).decode()}"
        lines.append(f"{prefix}{field.encode_name}{default}")
        lines += _nested_fields(field.type, f"{prefix}{field.encode_name}.")
    return lines


if __name__ == "__main__":
    for take in SNAPSHOTS:
        lines = [f"{json.dumps(key)}: {json.dumps(value, sort_keys=True)}" for key, value in sorted(take().items())]
        (RECORDED / f"{take.__name__}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
