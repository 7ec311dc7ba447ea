// The console's entry point: shows the page that the URL names (#/PAGE/ID?PARAMS), and how fresh it is.
//
// Each module of pages/ exports a `title` and `renderList`, and may export `renderDetail` for URLs with an id.
// loading.js says what these take.

import { Outcome } from "./actions.js";
import { ApiError, session } from "./api.js";
import { badge, brand, notice } from "./components.js";
import { h, render } from "./dom.js";
import { Visit } from "./loading.js";
import * as episodes from "./pages/episodes.js";
import * as leaderboards from "./pages/leaderboards.js";
import * as log from "./pages/log.js";
import * as overview from "./pages/overview.js";
import * as problems from "./pages/problems.js";
import * as rejudges from "./pages/rejudges.js";
import * as runs from "./pages/runs.js";
import * as submissions from "./pages/submissions.js";
import { SignIn } from "./sign-in.js";

const PAGES = { overview, submissions, problems, leaderboards, runs, episodes, rejudges, log };

let place; // the parsed URL
let visit;
// What the page showed under its previous parameters. It stays until they have loaded, so that its form stays in use.
let earlierContent;

// Split the URL's fragment into the page's name, the id (still escaped) and the query parameters.
function parseLocation() {
  const [, name, escapedId = "", search] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)$/) ?? [];
  return {
    name: Object.hasOwn(PAGES, name) ? name : "overview",
    escapedId,
    params: Object.fromEntries(new URLSearchParams(search)),
  };
}

function unescapeId(escapedId) {
  try {
    return decodeURIComponent(escapedId);
  } catch {
    throw new ApiError(400, "the address is malformed");
  }
}

const keyOf = ({ name, escapedId }) => `${name}/${escapedId}`;

function signOut() {
  history.replaceState(null, "", location.pathname);
  session.close();
}

function navigation() {
  const links = Object.entries(PAGES).map(([name, page]) =>
    h("a", { href: `#/${name}`, "aria-current": name === place.name ? "page" : null }, page.title));
  return h("nav", brand(), links,
    h("a.elsewhere", { href: "/problems" }, "Participants' pages"),
    h("a", { href: "/api/docs" }, "API reference"),
    h("button", { onClick: signOut }, "Sign out"));
}

// Say whether the content is kept current, and if not, how old it is.
function freshness() {
  const { loadedAt, error, isOverdue, refreshMs } = visit;
  const age = loadedAt && h("small", `as of ${loadedAt.toLocaleTimeString("sv")}`);
  if (!loadedAt) return error ? badge("failed", "not loaded") : badge("waiting", "loading");
  if (error || isOverdue) return [age, badge(error ? "failed" : "warning", "stale")];
  if (refreshMs) return badge("ready", "live");
  return [age, h("button", { onClick: () => visit.reload() }, "Refresh")];
}

function failure() {
  const { loadedAt, error, refreshMs } = visit;
  return error && notice("bad",
    `This page could not be ${loadedAt ? "refreshed" : "loaded"}: ${error.message}. `, refreshMs && "Trying again.");
}

function draw() {
  if (!session.token) return; // the console is being loaded anew
  const isSuperseded = !visit.loadedAt && (visit.error || visit.isOverdue);
  render([
    navigation(),
    h("div.content",
      h("div.freshness", freshness()),
      h("div.page-error", { role: "alert" }, failure()),
      h("main.stack", { key: keyOf(place), "aria-busy": !visit.loadedAt, "data-superseded": isSuperseded ? "" : null },
        visit.content ?? earlierContent)),
    h(Outcome),
  ], document.body);
}

function openLocation() {
  if (!session.token) return render(h(SignIn, { onSignedIn: openLocation }), document.body);
  const previous = place;
  place = parseLocation();
  const { name, escapedId, params } = place;
  const isSamePage = previous && keyOf(previous) === keyOf(place);
  earlierContent = isSamePage ? visit.content ?? earlierContent : null;
  if (!isSamePage || previous.params.cursor !== params.cursor) scrollTo(0, 0);

  const page = PAGES[name];
  const renderPage = escapedId && page.renderDetail ? page.renderDetail : page.renderList;
  visit?.stop();
  visit = new Visit((tools) => renderPage({ id: unescapeId(escapedId), params, ...tools }), draw);
  document.title = `${page.title} · Frontier Judge`;
  draw();
  visit.reload();
}

addEventListener("hashchange", openLocation);
addEventListener("refresh", () => visit.reload()); // sent by actionButton
document.body.replaceChildren();
openLocation();
