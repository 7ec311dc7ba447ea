// The list of rejudges, and the page on which one is reviewed, and then applied or discarded.

import { actionButton } from "../actions.js";
import { get, path, post } from "../api.js";
import {
  badge, card, definitionList, heading, idLink, link, nextPageLink, notice, table, timestamp,
} from "../components.js";
import { countOf, formatNumber, shortId } from "../format.js";

export const title = "Rejudges";

// Start a rejudge, and go to its page.
export async function startRejudge(filter) {
  const { id } = await post("rejudges", filter);
  location.hash = path`#/rejudges/${id}`;
}

const describeFilter = ({ problem, version, verdict }) =>
  [problem, version && `version ${shortId(version)}`, verdict].filter(Boolean).join(", ");

export async function renderList({ params, keepRefreshing }) {
  const page = await get("rejudges", { ...params, limit: 20 });
  keepRefreshing(10_000);
  const rejudges = table(page.items, {
    "Rejudge": (rejudge) => idLink("rejudges", rejudge.id),
    "Of": (rejudge) => describeFilter(rejudge.filter),
    "State": (rejudge) => badge(rejudge.state),
    "#Submissions": (rejudge) => rejudge.submissions,
    "#Changed": (rejudge) => rejudge.changed,
    "Started": (rejudge) => timestamp(rejudge.created_at),
  }, "There are no rejudges yet. Start one from a submission whose problem has changed, or with fjudge rejudge start.");
  return [heading(title), card(null, rejudges, nextPageLink("rejudges", params, page.next))];
}

const judgementCell = ({ verdict, state, score }) => [badge(verdict ?? state), score != null && ` ${formatNumber(score)}`];

export async function renderDetail({ id, params, keepRefreshing }) {
  const route = path`rejudges/${id}`;
  const rejudge = await get(route);
  const changes = await get(`${route}/changes`, params); // read second, so that those of a ready rejudge are complete
  const isOpen = !rejudge.closed_at;
  if (rejudge.state === "judging") keepRefreshing();
  const scored = countOf(rejudge.submissions - rejudge.unscored, "new score");
  const close = (verb, text) => () => post(`${route}/${verb}`).then(() => ({ tone: "good", text }));
  return [
    heading(`Rejudge of ${describeFilter(rejudge.filter)}`, badge(rejudge.state),
      rejudge.state === "ready" && actionButton("Apply", `Make ${scored} official?`, close("apply", `Made ${scored} official.`)),
      isOpen && actionButton("Discard", "Discard this rejudge?", close("discard", "No official result has changed."))),
    isOpen && notice("busy", "No official result changes until the rejudge is applied."),
    rejudge.unscored > 0 && notice("caution", `${countOf(rejudge.unscored, "submission")} got no score this time. The old result stays.`),
    card(null, definitionList({
      "Submissions": rejudge.submissions,
      "Being judged": rejudge.judging,
      "Changed": rejudge.changed,
      "Started": timestamp(rejudge.created_at),
      "Closed": timestamp(rejudge.closed_at),
    })),
    card("Changes", table(changes.items, {
      "Submission": (change) => idLink("submissions", change.submission),
      "Problem": (change) => link("problems", change.problem),
      "Model": (change) => change.model,
      "Before": (change) => judgementCell(change.before),
      "After": (change) => judgementCell(change.after),
    }, "No result has changed."), nextPageLink(route, params, changes.next, "More →")),
  ];
}
