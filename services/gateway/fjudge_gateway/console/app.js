// Signing in, and showing the page that the address names. A page is an async function that returns its content.

import { Refusal, get, session } from "./api.js";
import { h } from "./dom.js";
import { notice } from "./parts.js";
import * as episodes from "./pages/episodes.js";
import * as leaderboards from "./pages/leaderboards.js";
import * as log from "./pages/log.js";
import * as overview from "./pages/overview.js";
import * as problems from "./pages/problems.js";
import * as reference from "./pages/reference.js";
import * as runs from "./pages/runs.js";
import * as submissions from "./pages/submissions.js";

const PAGES = { overview, submissions, problems, leaderboards, runs, episodes, log, reference };
const REFRESH_MS = 2000;

const main = h("main"), trouble = h("div.trouble", { role: "alert" });
let turn = 0, timer;

const brand = () => h("div.brand", h("img", { src: "/console/logo.svg", alt: "" }), "Frontier Judge");

function signIn(cause) {
  async function onsubmit(event) {
    event.preventDefault();
    session.open(event.target.token.value.trim());
    await get("workers").then(() => show(), (error) => signIn(error.message));
  }
  session.close();
  document.body.replaceChildren(h("form.card.sign-in", { onsubmit }, brand(),
    h("label", "An operator's token", h("input", { name: "token", type: "password", required: true, autofocus: true })),
    h("small", h("code", "fjudge up"), " keeps one in admin.token, in its data folder."),
    cause && notice("bad", cause),
    h("button.primary", "Sign in")));
}

function navigation(current) {
  const links = Object.entries(PAGES).map(([name, page]) => h("a", { href: `#/${name}`, "aria-current": name === current }, page.title));
  return h("nav", brand(), links, h("button", { onclick: () => signIn() }, "Sign out"));
}

const isInUse = () => main.querySelector("input:focus, select:focus, details[open]") || !getSelection().isCollapsed;

// A page that calls `again` is shown anew in a moment, unless it is being read or typed into.
async function show(quietly = false) {
  const mine = ++turn, [, name, id, search] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)$/) ?? [];
  const current = Object.hasOwn(PAGES, name) ? name : "overview", page = PAGES[current];
  let isLive = false;
  clearTimeout(timer);
  if (!session.token) return document.querySelector(".sign-in") || signIn();
  if (!quietly) document.body.replaceChildren(navigation(current), h("div.content", trouble, main));
  try {
    const context = { id: decodeURIComponent(id ?? ""), values: Object.fromEntries(new URLSearchParams(search)), again: () => { isLive = true; } };
    const content = await (id && page.one ? page.one : page.list)(context);
    if (mine !== turn) return;
    if (!quietly || !isInUse()) main.replaceChildren(h("div.stack", content));
    trouble.replaceChildren();
    document.title = `${page.title} · Frontier Judge`;
  } catch (error) {
    if (mine !== turn) return;
    if (error.status === 401) return signIn(error.message);
    if (!quietly) main.replaceChildren();
    trouble.replaceChildren(notice("bad", error instanceof Refusal ? error.message : `No answer from the gateway: ${error.message}`));
    isLive = !(error.status < 500);
  }
  if (isLive) timer = setTimeout(() => show(true), REFRESH_MS);
}

addEventListener("hashchange", () => show());
addEventListener("refresh", () => show());
show();
