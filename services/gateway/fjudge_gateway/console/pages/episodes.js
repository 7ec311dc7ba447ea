// Episodes; and one with its transcript.

import { all, get, path } from "../api.js";
import { h } from "../dom.js";
import { badge, between, card, facts, figure, fold, heading, idLink, link, notice, older, span, table, text, when } from "../parts.js";

export const title = "Episodes";

export async function list({ values, again }) {
  const page = await get("episodes", values);
  if (!values.cursor) again();
  return [heading(title), card(null, table(page.items, {
    "Episode": (e) => idLink("episodes", e.id),
    "Problem": (e) => link("problems", e.problem),
    "By": (e) => e.model ?? e.owner,
    "State": (e) => [badge(e.state), h("small.line", e.message)],
    "#Calls": (e) => e.calls,
    "#Reward": (e) => figure(e.reward, 4),
    "Started": (e) => when(e.created_at),
  }, "There have been no episodes."), older("episodes", values, page.next))];
}

function call({ number, tool, input, result, created_at, finished_at }) {
  const { command, content, ...rest } = input;
  const brief = Object.entries(rest).map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(" ");
  return h("section.card.call",
    h("h2", `${number}. ${tool}`, h("code.clip", brief), result ? result.is_error && badge("failed") : badge("running"),
      h("small", span(between(created_at, finished_at)))),
    h("div.asked", text(command), text(content)),
    text(result?.text));
}

export async function one({ id, again }) {
  const [episode, calls] = await Promise.all([get(path`episodes/${id}`), all(path`episodes/${id}/calls`)]);
  if (!episode.ended_at) again();
  return [
    heading(`Episode on ${episode.problem}`, badge(episode.state)),
    episode.message && notice(episode.state === "error" ? "bad" : "busy", episode.message),
    card(null, facts({
      "Reward": episode.reward != null && h("strong", figure(episode.reward)),
      "Submission": idLink("submissions", episode.submission),
      "Token": episode.owner, "Model": episode.model, "Harness": episode.harness,
      "Network": episode.network ? "yes" : "no", "Started": when(episode.created_at),
    }), fold("Prompt", text(episode.prompt))),
    calls.map(call),
  ];
}
