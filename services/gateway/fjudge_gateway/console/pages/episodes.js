// The list of episodes, and the page of one episode with its transcript.

import { get, getAll, path } from "../api.js";
import {
  badge, card, collapsible, definitionList, heading, idLink, link, networkBadge, nextPageLink, notice, submissionsLink, table,
  textBlock, timestamp,
} from "../components.js";
import { h } from "../dom.js";
import { filterForm } from "../filters.js";
import { excerpt, formatDuration, formatNumber, secondsBetween } from "../format.js";

export const title = "Episodes";

export async function renderList({ params, keepRefreshing }) {
  const page = await get("episodes", params);
  keepRefreshing();
  const episodes = table(page.items, {
    "Episode": (episode) => idLink("episodes", episode.id),
    "Problem": (episode) => link("problems", episode.problem),
    "Model or token": (episode) => episode.model ?? episode.owner,
    "State": (episode) => [badge(episode.state), h("small.line", episode.message)],
    "Terms": (episode) => [
      networkBadge(episode.network_access), episode.evaluations > 0 && h("small.line", `evaluations: ${episode.evaluations}`),
    ],
    "#Tool calls": (episode) => episode.calls,
    "#Reward": (episode) => formatNumber(episode.reward, 4),
    "Started": (episode) => timestamp(episode.created_at),
  }, params.waiting ? "No episode is waiting for a workspace." : "There are no episodes yet.");
  const filter = filterForm("episodes", params, { waiting: ["", "true"] });
  return [heading(title), card(null, filter, episodes, nextPageLink("episodes", params, page.next))];
}

// Show one tool call. A command or a file's content gets a block of its own; other arguments go in the header.
function callCard({ number, tool, input, result, created_at, finished_at }) {
  const { command, content, ...otherArguments } = input;
  const summary = Object.entries(otherArguments).map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(" ");
  return h("section.card.call", { key: number },
    h("h2", `${number}. ${tool}`,
      h("code", excerpt(summary, 200)),
      !result && badge("running"),
      result?.is_error && badge("failed"),
      h("small", formatDuration(secondsBetween(created_at, finished_at)))),
    h("div.call-input", textBlock(command), textBlock(content)),
    textBlock(result?.text));
}

export async function renderDetail({ id, keepRefreshing }) {
  const [episode, calls] = await Promise.all([get(path`episodes/${id}`), getAll(path`episodes/${id}/calls`)]);
  if (!episode.ended_at) keepRefreshing();
  const summary = definitionList({
    "Reward": episode.reward != null && h("strong", formatNumber(episode.reward)),
    "Submission": idLink("submissions", episode.submission),
    "Best submission": episode.evaluations > 0 && idLink("submissions", episode.best_submission),
    "Evaluations": episode.evaluations > 0 &&
      submissionsLink({ id: episode.id }, `${episode.evaluations - episode.evaluations_left} of ${episode.evaluations} spent`),
    "Token": episode.owner,
    "Model": episode.model,
    "Harness": episode.harness,
    "Network access": networkBadge(episode.network_access),
    "GPU": episode.gpu && "one for each command",
    "Started": timestamp(episode.created_at),
  });
  return [
    heading(`Episode on ${episode.problem}`, badge(episode.state)),
    episode.message && notice(episode.state === "error" ? "bad" : "busy", episode.message),
    episode.interrupted && notice("caution", "The judge interrupted this episode, so its reward may be lower than it would have been."),
    card(null, summary, collapsible("Prompt", textBlock(episode.prompt))),
    calls.map(callCard),
  ];
}
