"""The two clients have the same interface, and read the responses of a newer judge."""

import asyncio
import datetime
import inspect
import pickle
import pydoc

import httpx
import msgspec
import pytest

from fjudge import api
from fjudge.client import ApiError, AsyncClient, Client, JudgeError, WaitTimeout, codec

SUBMISSION = {"id": "sub_1", "number": 1, "owner": "a", "problem": "p", "problem_version": "v", "state": "done"}
SUBMISSION |= {"created_at": "2026-01-01T00:00:00Z", "reward": 1}
STRUCTS = [each for each in vars(api).values() if isinstance(each, type) and issubclass(each, msgspec.Struct)]
RECORDS = [each for each in STRUCTS if not each.__name__.startswith("New")]  # the others are requests


def public_methods(client):
    return {name: each for name, each in inspect.getmembers(client, inspect.isfunction) if not name.startswith("_")}


@pytest.fixture
def answered_with(monkeypatch):
    """A function that returns a client whose requests get the given JSON bodies, in turn."""
    responses = []
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lambda transport, request: responses.pop(0))
    with Client("http://127.0.0.1:9", "token") as client:

        def answer(*bodies):
            responses.extend(httpx.Response(200, json=body) for body in bodies)
            return client

        yield answer


def test_both_clients_have_every_call_with_the_same_parameters_and_docstring():
    def interface(client):
        methods = public_methods(client).items()
        return {name: (each.__name__, each.__doc__, inspect.signature(each).parameters) for name, each in methods}

    assert interface(Client) == interface(AsyncClient), "list each call in Client, with blocking()"
    assert all(method.__doc__ for method in public_methods(Client).values())


def test_help_shows_what_each_client_returns():
    blocking, asynchronous = (pydoc.plain(pydoc.render_doc(client)) for client in (Client, AsyncClient))
    for text in (blocking, asynchronous):
        assert "get(self, submission_id: str) -> fjudge.api.submissions.Submission\n" in text
    assert "problems(self) -> collections.abc.Iterator[fjudge.api.problems.Problem]" in blocking
    assert "problems(self) -> collections.abc.AsyncIterator[fjudge.api.problems.Problem]" in asynchronous
    assert "Async" not in blocking and "async " not in blocking and "async get(" in asynchronous


def test_blocking_listing_outlives_the_event_loop_in_which_it_was_started(answered_with):
    listing = answered_with({"items": [SUBMISSION], "next": "2"}, {"items": [SUBMISSION] * 2}).submissions()

    async def first():
        return next(listing)

    assert len([asyncio.run(first()), *listing]) == 3


def test_unknown_fields_and_values_from_a_newer_judge_are_accepted(answered_with):
    newer = SUBMISSION | {"isolation": "vm", "cancelled_by": "timer", "energy_j": 3}
    token = {"id": "t", "name": "n", "role": "auditor", "created_at": "2026-01-01T00:00:00Z"}
    client = answered_with({"items": [newer], "total": 1}, token | {"quota": {"per_day": 5, "per_year": 9}})
    (result,) = client.wait_many(["sub_1"])
    assert (result.isolation, result.cancelled_by, result.reward, type(result.reward)) == ("vm", "timer", 1, float)
    assert result.created_at == datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
    revoked = client.revoke_token("t")
    assert (revoked.role, revoked.quota) == ("auditor", api.Quota(per_day=5))


@pytest.mark.parametrize(
    "body", [SUBMISSION | {"reward": "1"}, SUBMISSION | {"state": 3}, SUBMISSION | {"cases": [{}]}, {"id": "a"}, []]
)
def test_missing_field_or_wrong_type_is_still_an_error(answered_with, body):
    with pytest.raises(JudgeError, match="does not answer like a Frontier Judge"):
        answered_with(body).get("sub_1")


def example(info):
    """Return a JSON value of the type, with every field set, every collection filled and every literal unknown."""
    types = msgspec.inspect
    match info:
        case types.Metadata():
            return example(info.type)
        case types.UnionType():
            return example(next(each for each in info.types if not isinstance(each, types.NoneType)))
        case types.StructType():
            return {field.encode_name: example(field.type) for field in info.fields}
        case types.TupleType():
            return [example(each) for each in info.item_types]
        case types.CollectionType():
            return [example(info.item_type)]
        case types.DictType():
            return {str(example(info.key_type)): example(info.value_type)}
    moments = {types.DateTimeType: "2026-01-01T00:00:00Z", types.DateType: "2026-01-01"}
    return (moments | {types.IntType: 1, types.FloatType: 0.5, types.BoolType: True}).get(type(info), "newv")


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.__name__)
def test_every_record_keeps_all_its_values_beside_unknown_ones(record):
    class Response(msgspec.Struct):
        state: api.State
        content: record

    sent = example(msgspec.inspect.type_info(record))
    body = msgspec.json.encode({"state": "unknown", "content": sent | {"unknown": 1}})
    assert msgspec.json.decode(msgspec.json.encode(codec.decode(body, Response).content)) == sent


def test_errors_can_be_sent_to_another_process():
    refusal = pickle.loads(pickle.dumps(ApiError(422, "it is empty", "submissions[7].source")))
    assert (refusal.status, str(refusal), refusal.index) == (422, "it is empty", 7)
    queued = msgspec.convert(SUBMISSION | {"state": "queued"}, api.Submission)
    assert pickle.loads(pickle.dumps(WaitTimeout([queued]))).submissions == [queued]
