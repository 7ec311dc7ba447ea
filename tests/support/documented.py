"""Compares the statuses that a gateway has given with those that its OpenAPI document lists."""

from prometheus_client.parser import text_string_to_metric_families


def undocumented_statuses(document, metrics):
    """Return the responses in a gateway's request counter that the document lacks, as "METHOD PATH STATUS".

    Routes that are not in the document at all, such as the adapters', are ignored.
    """
    (requests,) = (
        family for family in text_string_to_metric_families(metrics) if family.name == "fjudge_http_requests"
    )
    missing = []
    for labels in (sample.labels for sample in requests.samples):
        operation = document["paths"].get(labels["route"], {}).get(labels["method"].lower())
        if operation and labels["status"] not in operation["responses"]:
            missing.append(f"{labels['method']} {labels['route']} {labels['status']}")
    return sorted(missing)


def assert_statuses_are_documented(stack):
    """Fail if a route has given a status that is not in its documentation, since the stack's gateway started."""
    with stack.http(stack.token) as http:
        missing = undocumented_statuses(http.get("/api/v1/openapi.json").json(), http.get("/metrics").text)
    assert not missing, f"add these to their routes' `refuses`: {missing}"
