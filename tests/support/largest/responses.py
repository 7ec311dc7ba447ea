"""Scenarios in which a small request makes the gateway read or return a lot of data."""

import uuid

import msgspec

from fjudge import api
from tests.support.largest.calls import checked_call, read_all_pages
from tests.support.largest.site import MIB, start_episode
from tests.support.problems import write_problem


def wait_for_many_cases(site):
    token = site.token()
    ids = site.results(token, 200, cases=1000)

    def check(response):
        items = msgspec.json.decode(response.content, type=api.Page[api.Submission]).items
        summaries = [(result.id, len(result.cases), result.message) for result in items]
        return summaries == [(submission_id, 1000, "1000 partial") for submission_id in ids]

    return checked_call(token, "POST", "/api/v1/submissions/wait", check, json={"ids": ids})


def wait_for_long_diagnostics(site):
    token = site.token()
    ids = site.results(token, 1000, message="\1" * 10_000 + "x" * 22_000)
    return checked_call(
        token, "POST", "/api/v1/submissions/wait", lambda response: len(response.content) > 80e6, json={"ids": ids}
    )


def page_of_long_diagnostics(site):
    token = site.token()
    site.results(token, 999, message="\1" * 10_000 + "x" * 22_000)
    return read_all_pages(token, "/api/v1/submissions?limit=1000&cases=true", 1000)


def result_with_much_output(site):
    def check(response):
        result = msgspec.json.decode(response.content, type=api.Submission)
        return (len(result.cases), result.message) == (10_000, "10000 partial")

    return checked_call(site.stack.token, "GET", f"/api/v1/submissions/{site.noisy_result}", check)


def events_with_much_output(site):
    path = f"/api/v1/submissions/{site.noisy_result}/events"
    return checked_call(
        site.stack.token, "GET", path, lambda response: response.content.count(b"checker_message") == 10_000
    )


def frontiercs_result(site):
    (row,) = site.stack.sql("SELECT number FROM submissions WHERE id = $1", site.noisy_result)
    path = f"/frontiercs/result/{row['number']}"
    return checked_call(site.stack.token, "GET", path, lambda response: len(response.json()["cases"]) == 10_000)


def entry_with_much_output(site):
    token, entry = site.self_hosted_entry()
    site.results(token, 20, cases=1000, printed="x" * 2000, group=entry)
    path = f"/api/v1/entries/{entry}"
    return checked_call(
        site.stack.token, "GET", path, lambda response: response.content.count(b"checker_message") == 20_000
    )


def run_with_many_versions(site):
    run = site.stack.admin.start_run(site.paper, model="m", harness="h")
    submission_ids = site.results(site.token(), 2000, message="x" * 32_000)
    site.stack.sql(
        """INSERT INTO run_versions (run, number, digest, files, development)
           SELECT $1, number, id, '{}', id FROM unnest($2::text[]) WITH ORDINALITY AS made (id, number)""",
        run.id,
        submission_ids,
    )
    return checked_call(
        site.stack.token, "GET", f"/api/v1/runs/{run.id}", lambda response: len(response.json()["versions"]) == 2000
    )


def page_of_calls(site):
    token, episode = site.long_episode
    return read_all_pages(token, f"/api/v1/episodes/{episode}/calls?limit=1000", 16)


def transcript(site):
    token, episode = site.long_episode
    return checked_call(
        token, "GET", f"/api/v1/episodes/{episode}/transcript", lambda response: response.content.count(b"\n") == 17
    )


def transcript_as_atif(site):
    token, episode = site.long_episode
    return checked_call(
        token, "GET", f"/api/v1/episodes/{episode}/atif", lambda response: response.content.count(b'"step_id"') == 17
    )


def page_of_long_statements(site):
    for number in range(20):
        site.stack.load(write_problem(site.folder / f"long{number}", files={"statement.txt": "x" * (4 * MIB)}))
    return read_all_pages(site.token(), "/api/v1/problems?limit=1000")


def page_of_episodes(site):
    token = site.token()
    with site.stack.http(token) as http:
        episode = start_episode(http, site.problem)
        http.post(f"/api/v1/episodes/{episode}/close").raise_for_status()
    site.stack.sql(
        """WITH added AS (INSERT INTO groups (id, kind, owner)
                          SELECT id || n, kind, owner FROM groups, generate_series(1, 30) n WHERE id = $1 RETURNING id)
           INSERT INTO episodes (id, owner, problem, version_id, network, state, ended_at, prompt)
           SELECT added.id, owner, problem, version_id, network, state, ended_at, to_json(repeat('x', 4 << 20))
           FROM added, episodes e WHERE e.id = $1""",
        episode,
    )
    return read_all_pages(token, "/api/v1/episodes?limit=1000", 31)


def _statement(site, text):
    problem = site.stack.load(write_problem(site.folder / uuid.uuid4().hex, files={"statement.txt": text}))
    return checked_call(site.token(), "GET", f"/api/v1/problems/{problem}/-/statement")


def longest_statement(site):
    return _statement(site, "*a* " * (MIB // 8))


def longest_rendered_statement(site):
    return _statement(site, "*a* $b$ " * (MIB // 128))


def _board(site, count, models, export=""):
    owner = site.stack.admin.create_token(api.NewToken(uuid.uuid4().hex))
    site.results(owner.token, count, model="model", models=models)
    path = f"/api/v1/leaderboards/models{export}?owner={owner.id}"
    return checked_call(site.stack.token, "GET", path, lambda response: f"model{models - 1}" in response.text)


def board_of_many_attempts(site):
    return _board(site, 100_000, models=2)


def board_with_the_most_ratings(site):
    return _board(site, 600, models=600, export="/csv")


def chart_with_the_most_rows(site):
    return _board(site, 2000, models=2000, export="/svg")


def board_of_many_runs(site):
    model = uuid.uuid4().hex
    run = site.stack.admin.start_run(site.paper, model=model, harness="h")
    site.stack.sql(
        """WITH added AS (INSERT INTO groups (id, kind, owner)
                          SELECT id || n, kind, owner FROM groups, generate_series(1, 100000) n
                          WHERE id = $1 RETURNING id)
           INSERT INTO runs (id, token, problem, version_id, model, harness, deadline, train_calls_left, train_budget_s,
                             ending, ended_at)
           SELECT added.id, token, problem, version_id, model, harness, deadline, 0, 0, 'no_final', now()
           FROM added, runs r WHERE r.id = $1""",
        run.id,
    )

    def check(response):
        return [row["counted"] for row in response.json()["items"] if row["model"] == model] == [100_000]

    return checked_call(site.stack.token, "GET", "/api/v1/leaderboards/runs", check)


def garbage_collection(site):
    (row,) = site.stack.sql("SELECT count(*) FROM submissions")
    site.results(site.token(), max(1, 200_000 - row["count"]))
    return checked_call(site.stack.token, "POST", "/api/v1/gc")
