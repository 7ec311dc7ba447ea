"""Who may read which of the site's pages, and what its cookie is good for."""

import hmac
import html
import io
import json
import re
import shlex
import time
import uuid
import zipfile

import httpx
import pytest

from fjudge import api
from fjudge_gateway.http import app
from fjudge_gateway.http.routing import Access
from tests.support import challenge, papers
from tests.support.challenge import in_hours
from tests.support.hostile import HOSTILE, hostile_name
from tests.support.problems import ADDER, SUM
from tests.support.stack import eventually

PUBLISHED = {"checker": "checker/feasibility_check.py"}
OTHER_KINDS = [
    *(f"/problems/{SUM}", f"/problems/{SUM}/-/statement.txt", "/problems/algorithmic/unknown", "/problems/sum"),
    *("/problems/research/example-cache", f"/problems/{SUM}/-/files.zip"),
]
ECHO_INPUT = "#include <cstdio>\nint main() { for (int c; (c = getchar()) > 0;) putchar(c), fputc(c, stderr); }"


@pytest.fixture
def anyone(stack):
    return stack.http()


@pytest.fixture
def signed_in(stack):
    """A function that returns an HTTP client with only the cookie that a token gets."""

    def sign_in(token):
        client = stack.http()
        assert client.post("/sign-in", data={"token": token}).status_code == 303
        return client

    return sign_in


def filled(path, value="x"):
    return re.sub(r"\{[^}]*\}", value, re.sub(r"\{env:[^}]*\}", "frontiercsresearch", path))


def test_unopened_round_looks_like_one_that_does_not_exist(stack, new_round, anyone, signed_in):
    contest = new_round(config=PUBLISHED | {"name": "Forthcoming"}, opens_at=in_hours(1))
    (slug,) = contest.slugs
    member, operator = signed_in(stack.new_token()), signed_in(stack.token)
    assert "Forthcoming" in operator.get("/problems?q=forthcoming").text  # which also puts it in the caches
    assert "Not released" in operator.get(f"/problems/{slug}").text
    files = ("statement.txt", "files.zip", "checker.zip", "files/instances/tiny.json")
    paths = [f"/problems/{slug}", f"/problems/optimization/{slug}", f"/problems?q={slug}"]
    paths += [f"/standings?round={contest.name}", *(f"/problems/optimization/{slug}/-/{name}" for name in files)]
    for client in (anyone, member):
        for path in paths:
            hidden, unknown = client.get(path), client.get(path.replace(contest.name, "unknown"))
            assert hidden.status_code == unknown.status_code, path
            assert hidden.text.replace(contest.name, "unknown") == unknown.text, path
        for path in ("/", "/problems", "/problems?q=forthcom", "/standings"):
            assert not re.search(f"{contest.name}|Forthcoming", client.get(path).raise_for_status().text), path

    contest.change(opens_at=in_hours(0))
    assert [member.get(path).status_code for path in paths] == [200] * 8
    assert [anyone.get(path).status_code for path in paths] == [200] * 5 + [401] * 3
    assert all(contest.name in anyone.get(path).text for path in ("/", "/problems?q=forthcom", "/standings"))


def test_checker_is_shown_only_if_published_and_only_after_sign_in(stack, new_round, anyone, signed_in):
    (published,), (private,) = new_round(config=PUBLISHED).problems, new_round().problems
    member = signed_in(stack.new_token())
    assert "own secret" in member.get(f"/problems/{published}").text
    assert "own secret" not in anyone.get(f"/problems/{published}").text + member.get(f"/problems/{private}").text
    for name in ("checker.zip", "files/checker/feasibility_check.py", "files/private/main/limit7310.json"):
        assert member.get(f"/problems/{private}/-/{name}").status_code == 404
    archive = zipfile.ZipFile(io.BytesIO(member.get(f"/problems/{private}/-/files.zip").content))
    assert archive.namelist() == ["instances/tiny.json"]


def test_other_kinds_need_a_sign_in(stack, anyone, signed_in):
    assert [anyone.get(path).status_code for path in OTHER_KINDS] == [401, 401, 401, 404, 401, 401]
    assert SUM not in anyone.get("/problems?kind=algorithmic").text
    member = signed_in(stack.new_token())
    assert [member.get(path).status_code for path in OTHER_KINDS] == [200, 200, 404, 200, 200, 200]
    assert member.get(OTHER_KINDS[1]).text == stack.admin.problem(SUM).statement


@pytest.mark.long
def test_operator_can_make_other_kinds_public(stack, anyone):
    with stack.extra("gateway", FJUDGE_PUBLIC_KINDS="algorithmic,paper") as gateway:
        eventually(lambda: "gateway started" in gateway.log())
        assert [anyone.get(gateway.url + path).status_code for path in OTHER_KINDS] == [200, 200, 404, 200, 401, 401]
        listed = anyone.get(f"{gateway.url}/problems?q=example").text
    assert "paper/example-queue" in listed and "research/example-cache" not in listed


def test_search_finds_parts_of_words_in_any_case_and_follows_new_versions(stack, http, tmp_path):
    name = f"s{uuid.uuid4().hex[:8]}"

    def found(text):
        return re.findall(rf'href="/problems/paper/{name}-(\d+)"', http.get("/problems", params={"q": text}).text)

    for number, statement in ((10, "Sort the Zürich trams."), (9, "Sort boats.")):
        stack.load(papers.write_task(tmp_path / f"{name}-{number}", files={"repo/README.md": statement}))
    assert (found(name.upper()), found("sort ZÜRI"), found("sort planes"), found("%")) == (["9", "10"], ["10"], [], [])
    stack.load(papers.write_task(tmp_path / f"{name}-9", files={"repo/README.md": "Sort planes."}))
    assert found("sort planes") == ["9"]
    assert "Sort planes." in http.get(f"/problems/{name}-9").text


def test_cookie_hides_the_token_and_opens_no_other_route(stack, anyone):
    token = stack.new_token(role="operator")
    answer = anyone.post("/sign-in", data={"token": f" {token}\n"})
    attributes = answer.headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=Lax"} <= set(attributes) and "Secure" not in attributes
    assert token not in attributes[0] and anyone.get("/submissions").status_code == 200
    for route in (*app.API, *app.ADAPTERS):
        if route.access not in (Access.ANYONE, Access.TOKEN_IF_ANY):
            assert anyone.request(route.method, filled(route.path)).status_code == 401, route.path
    assert stack.http(attributes[0].partition("=")[2]).get("/api/v1/problems").status_code == 401

    behind_tls = stack.http().post("/sign-in", data={"token": token}, headers={"X-Forwarded-Proto": "https"})
    assert "Secure" in behind_tls.headers["Set-Cookie"].split("; ")
    assert anyone.post("/sign-out").status_code == 303 and anyone.get("/submissions").status_code == 401


def test_cookie_stops_working_with_its_token_and_cannot_be_made_up(stack, signed_in, http):
    token = stack.admin.create_token(api.NewToken("leaving"))
    member = signed_in(token.token)
    ((name, cookie),) = member.cookies.items()

    def status_with(text):
        return stack.http().get("/submissions", headers={"Cookie": f"{name}={text}"}).status_code

    def signed(token_id, expiry):
        ((key,),) = stack.sql("SELECT secret_hash FROM tokens WHERE id = $1", token_id)
        claim = f"{token_id}.{int(expiry)}"
        return f"{claim}.{hmac.digest(key, f'sign-in {claim}'.encode(), 'sha256').hex()}"

    # A Harbor trial's submissions belong to a token that has no secret, and whose stored hash follows from its id.
    trial = {"submission_uuid": str(uuid.uuid4()), "submission_role": "agent", "problem_id": "sum", "code": ADDER}
    assert http.post("/frontiercs/evaluate", json=trial).json()["score"] == 100
    ((without_secret,),) = stack.sql("SELECT id FROM tokens WHERE payer IS NOT NULL LIMIT 1")
    soon = time.time() + 3600
    assert (status_with(cookie), status_with(signed(token.id, soon))) == (200, 200)
    for forged in (cookie.replace(token.id, "tok_admin"), signed(token.id, 1), signed(without_secret, soon), "x"):
        assert status_with(forged) == 401, forged

    stack.admin.revoke_token(token.id)
    refused = member.get("/submissions")
    assert refused.status_code == 401 and "revoked" in refused.text
    assert "leaving" not in member.get("/problems").raise_for_status().text


def test_sign_in_refuses_bad_tokens_and_forms_from_other_sites(stack, anyone):
    run = stack.admin.start_run("paper/example-scheduler", model="m", harness="h")
    for form, status in (({}, 401), ({"token": "fj_wrong"}, 401), ({"token": run.token}, 403)):
        answer = anyone.post("/sign-in", data=form)
        assert (answer.status_code, "Set-Cookie" in answer.headers) == (status, False)
        assert 'name="token"' in answer.text and "fj_" not in answer.text
    assert stack.http(run.token).get("/submissions").status_code == 403
    stack.admin.cancel_run(run.id)
    assert anyone.post("/sign-in", data={"token": "x" * 20_000}).status_code == 413

    foreign = ({"Origin": "http://other.invalid"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"})
    for path in ("/sign-in", "/sign-out"):
        for headers in foreign:
            answer = anyone.post(path, data={"token": stack.token}, headers=headers)
            assert (answer.status_code, "Set-Cookie" in answer.headers) == (403, False)
        assert anyone.post(path, data={"token": stack.token}, headers={"Origin": stack.url}).status_code == 303


def test_sign_in_leads_only_to_this_site(stack, anyone):
    def destination(wanted):
        return anyone.post("/sign-in", data={"token": stack.token, "next": wanted}).headers["Location"]

    assert destination("/problems?q=a%20b") == "/problems?q=a%20b"
    elsewhere = ("//other.invalid", "/\\other.invalid", "/\t/other.invalid", "https://other.invalid", "/a\r\nB: c", "")
    assert {destination(wanted) for wanted in elsewhere} == {"/"}


def test_results_follow_the_feedback_level_and_belong_to_their_token(stack, new_problem, signed_in):
    token = stack.new_token()
    agent, member, rival = stack.client(token), signed_in(token), signed_in(stack.new_token())
    levels = ("full", "cases", "score", "none")
    made = [agent.submit(new_problem(f"test_count: 1\nfeedback: {level}\n"), ECHO_INPUT) for level in levels]
    pages = [member.get(f"/submissions/{each.id}") for each in agent.wait_many([each.id for each in made])]
    shown = [tuple(text in page.text for text in ("wrong answer", "<h2>Cases", "expected 3")) for page in pages]
    assert shown == [(True, True, True), (True, True, False), (True, False, False), (False, False, False)]
    assert {page.headers["Cache-Control"] for page in pages} == {"no-store"}
    assert "default-src 'none'" in pages[0].headers["Content-Security-Policy"]
    assert "expected 3" in signed_in(stack.token).get(f"/submissions/{made[3].id}").text

    assert made[0].id in member.get("/submissions").text and made[0].id not in rival.get("/submissions").text
    for path in (f"/submissions/{made[0].id}", f"/submissions/{made[0].id}/source"):
        assert [client.get(path).status_code for client in (member, rival, stack.http())] == [200, 404, 401]


def test_every_case_and_submission_is_on_one_page(stack, agent):
    submission = agent.wait(agent.submit(SUM, ADDER).id)
    stack.sql(
        """INSERT INTO cases (evaluation, position, result)
           SELECT e.id, n, json_build_object('verdict', 'accepted', 'name', 'extra' || n)
           FROM evaluations e, generate_series(3, 1250) n WHERE submission = $1""",
        submission.id,
    )
    operator = stack.http(stack.token)

    def across_pages(path, pattern):
        found = []
        while path:
            page = operator.get(path).raise_for_status().text
            found += re.findall(pattern, page)
            path = html.unescape("".join(re.findall(r'rel="next" href="([^"]*)"', page)))
        return found

    assert across_pages(f"/submissions/{submission.id}", r"extra(\d+)") == [str(n) for n in range(3, 1251)]
    assert operator.get(f"/submissions/{submission.id}?page=14").status_code == 404
    name = hostile_name("batch")
    batch = agent.submit_many([api.NewSubmission(SUM, "gave up", generated=False)] * 51, name=name)
    listed = across_pages(str(httpx.URL("/submissions", params={"batch": name})), r'href="/submissions/(\w+)"')
    assert listed == [each.id for each in reversed(batch.items)]


def test_download_is_an_attachment_whatever_its_name(stack, signed_in, tmp_path):
    name = 'a "b";<i>é%20#?.html'
    task = stack.load(papers.write_task(tmp_path / f"d{uuid.uuid4().hex[:8]}", files={f"repo/{name}": HOSTILE}))
    member = signed_in(stack.new_token())
    (link,) = re.findall(r'href="([^"]*\.html)"', member.get(f"/problems/{task}").text)
    download = member.get(link)
    assert (download.text, download.headers["Content-Type"]) == (HOSTILE, "application/octet-stream")
    disposition = download.headers["Content-Disposition"]
    assert disposition.startswith("attachment;") and disposition.endswith(
        "''a%20%22b%22%3B%3Ci%3E%C3%A9%2520%23%3F.html"
    )
    assert "Content-Disposition" not in member.get(f"{link}x").headers


def test_submit_command_passes_a_hostile_round_name_as_one_argument(stack, anyone, new_round):
    contest = new_round()
    name = f"$(id) `id`; 'a' \"b\" {HOSTILE}".replace("/", "")
    hostile = challenge.Round(stack, name, contest.problems)
    page = anyone.get(f"/problems/{contest.slugs[0]}").text
    hostile.change(opens_at=in_hours(-2), closes_at=in_hours(-1))
    (command,) = re.findall(r"^fjudge entries submit[^<]*", page, re.MULTILINE)
    assert html.unescape(command) == shlex.join(["fjudge", "entries", "submit", "solvers", "--round", name])


def test_finding_is_shown_on_the_problem_and_beside_its_standings(stack, new_round, anyone):
    contest = new_round()
    finding = {"level": "broken", "check": "any", "message": "hidden input 7310 <b>", "voids_scores": True}
    stack.sql(
        """INSERT INTO problem_checks (version_id, state, findings)
           SELECT version_id, 'checked', $2 FROM problems WHERE id = $1""",
        *(contest.problems[0], json.dumps([finding])),
    )
    for path in (f"/problems/{contest.slugs[0]}", f"/standings?round={contest.name}"):
        page = anyone.get(path).text
        assert "scores meaningless" in page and "hidden input" not in page
        assert "hidden input 7310 &lt;b&gt;" in stack.http(stack.token).get(path).text


def test_open_self_hosted_entry_shows_its_clocks_to_its_team_only(stack, new_round, self_hosted, http):
    contest = new_round()
    first, second = stack.agent(team=self_hosted), stack.http(stack.new_token(team=self_hosted))
    entry = first.enter(api.NewEntry(round=contest.name))
    limit = json.loads(first.download_instance(entry.id, "1"))["limit"]
    assert all(text in second.get(f"/entries/{entry.id}").text for text in ("due at", "not started"))
    first.upload_solution(entry.id, "1", json.dumps({"x": limit, "objective_value": limit}).encode())
    first.finish_entry(entry.id)
    (submission,) = first.entry(entry.id, wait_s=100).submissions
    for path in (f"/entries/{entry.id}", f"/entries/{entry.id}/submissions/{submission.id}"):
        assert "no output" in second.get(path).text and http.get(path).status_code == 404
    assert "0.5000" in second.get("/standings").text  # which shows the team's own track
    assert "0.5000" not in http.get("/standings").text


@pytest.mark.parametrize(
    ("path", "accept", "status", "is_page"),
    [
        ("/problems/unknown", "*/*", 404, True),
        ("/problems?page=0", "*/*", 422, True),
        ("/problems?q=%00", "*/*", 422, True),
        ("/problems?q=%ff&utm_source=x&kind=", "*/*", 200, True),
        ("/problems/%00", "*/*", 422, True),
        ("/standings?track=%3Cscript%3E", "*/*", 422, True),
        ("/submissions?cursor=x", "*/*", 422, True),
        ("/sign-out", "*/*", 405, True),
        ("/%3Cscript%3E", "text/html", 404, True),
        ("/unknown", "*/*", 404, False),
        ("/api/v1/unknown", "text/html", 404, False),
        ("/prompt", "text/html", 400, False),
    ],
)
def test_site_explains_errors_in_a_page_and_the_rest_in_json(http, path, accept, status, is_page):
    answer = http.get(path, headers={"Accept": accept})
    assert (answer.status_code, answer.headers["Content-Type"].startswith("text/html")) == (status, is_page)
    assert "<script" not in answer.text
