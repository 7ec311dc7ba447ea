// The leaderboards: models by score, runs on paper tasks by pass rate, and the standings of each round.

import { downloadButton } from "../actions.js";
import { get, getBlob, path, queryString } from "../api.js";
import { card, collapsible, heading, link, notice, table } from "../components.js";
import { h } from "../dom.js";
import { filterForm, known, resolveFilters } from "../filters.js";
import { formatNumber, shortId } from "../format.js";

export const title = "Leaderboards";

const FILTERS = {
  problem: null,
  batch: known("batch"),
  owner: known("token"),
  merge: null,
  convention: ["by_model", "avg_scores"],
  isolation: ["isolated", "in_process"],
};
const EXPORT_FORMATS = ["csv", "md", "svg"];
const TRACKS = ["main", "self_hosted"];

let chartUrl; // the object URL of the chart on show, which must be revoked when the chart is replaced

const formatScore = (value) => value.toFixed(1);
const formatPercent = (value) => `${(100 * value).toFixed(0)}%`;
const modelCell = (row) => [h("strong", row.model), row.harness && h("small.line", row.harness)];
const ownersCell = (row) => row.owners.join(", ");

// Show how many problems a row covers, how many only other rows have attempted, and its results on other GPUs.
const coverageCell = (covered, row) => [
  covered,
  row.absent > 0 && h("small.line", `${row.absent} not attempted`),
  row.on_other_gpus > 0 && h("small.line", `${row.on_other_gpus} results on other GPUs`),
];

const gpuSuffix = (board) => (board.gpu ? `; GPU: ${board.gpu}` : "");

// Say which GPUs' results a board leaves out, with links that set the page's parameter `name` to each.
function otherGpusNotice(board, params, name) {
  const others = Object.entries(board.gpus_left_out);
  if (!others.length) return null;
  const choice = (gpu, label) => h("a", { href: `#/leaderboards${queryString({ ...params, [name]: gpu })}` }, label);
  return notice("caution", "Results from unlike GPUs are ranked apart. Not counted here: ",
    others.map(([gpu, count]) => [`${count} on `, choice(gpu, gpu), ". "]),
    board.models_left_out.length > 0 && `Judged only on those: ${board.models_left_out.join(", ")}. `,
    board.gpu && choice("none", "Leave out all GPU tasks"));
}

// Show a value above its confidence interval, if it has one.
function estimateCell(estimate, format) {
  if (!estimate) return "–";
  const { value, low, high } = estimate;
  return [h("strong", format(value)), low != null && h("small.line", `${format(low)}–${format(high)}`)];
}

const modelsTable = (rows) => table(rows, {
  "Model": modelCell,
  "Owner": ownersCell,
  "#Problems": (row) => coverageCell(row.problems, row),
  "#score@1": (row) => estimateCell(row.score_at_1, formatScore),
  "#avg@5": (row) => estimateCell(row.avg_at_5, formatScore),
  "#score@5": (row) => estimateCell(row.score_at_5, formatScore),
  "#pass@1": (row) => estimateCell(row.pass_at_1, formatPercent),
  "#pass@5": (row) => estimateCell(row.pass_at_5, formatPercent),
  "#Elo": (row) => estimateCell(row.elo, Math.round),
  "#Scored zero": (row) => row.zeros,
  "#Not generated": (row) => row.not_generated,
  "#Cancelled": (row) => row.cancelled,
  "#Problem faults": (row) => row.problem_faults,
  "#Errors": (row) => row.errors,
  "#Being judged": (row) => row.judging,
}, "No submissions match. A submission counts here only if it names a model.");

const versionsTable = (versionsByProblem) => table(Object.entries(versionsByProblem), {
  "Problem": ([problem]) => link("problems", problem),
  "Versions": ([, versions]) => h("code", versions.map(shortId).join(", ")),
});

async function modelsCard(pageParams) {
  const { exact: { runs_gpu, ...params }, remarks } = await resolveFilters("leaderboards", pageParams, FILTERS);
  const [board, chart] = await Promise.all([get("leaderboards/models", params), getBlob("leaderboards/models/svg", params)]);
  const downloadButtons = EXPORT_FORMATS.map((format) =>
    downloadButton(format, `leaderboard.${format}`, `leaderboards/models/${format}`, params));
  URL.revokeObjectURL(chartUrl);
  chartUrl = URL.createObjectURL(chart);
  const subtitle = h("small", `as of ${board.date}, with 95% confidence intervals${gpuSuffix(board)}`);
  return card(["Models", subtitle, downloadButtons],
    filterForm("leaderboards", pageParams, FILTERS),
    remarks,
    otherGpusNotice(board, pageParams, "gpu"),
    modelsTable(board.items),
    board.in_process_left_out > 0 &&
      h("p.empty", `${board.in_process_left_out} attempts ran in process. Choose in_process above to rank them.`),
    board.items.length > 0 && [
      h("img.figure", { src: chartUrl, alt: "The scores as a bar chart" }),
      collapsible("Problem versions", versionsTable(board.versions)),
    ]);
}

function passRateCell(row) {
  if (!row.interval) return "–";
  const [low, high] = row.interval;
  return estimateCell({ value: row.pass_rate, low, high }, formatPercent);
}

function endingsCell(row) {
  const occurred = Object.entries(row.endings).filter(([, count]) => count);
  return occurred.map(([ending, count]) => `${count} ${ending.replaceAll("_", " ")}`).join(", ");
}

async function runsCard(params) {
  const board = await get("leaderboards/runs", { merge: params.merge, gpu: params.runs_gpu });
  const subtitle = h("small", `as of ${board.date}, averaged over ${board.tasks.length} tasks${gpuSuffix(board)}`);
  return card(["Runs on paper tasks", subtitle], otherGpusNotice(board, params, "runs_gpu"), table(board.items, {
    "Model": modelCell,
    "Owner": ownersCell,
    "#Tasks": (row) => coverageCell(row.tasks, row),
    "#Passes": (row) => `${row.passes} of ${row.counted}`,
    "#Pass rate": passRateCell,
    "#Errors": (row) => row.errors,
    "How the runs ended": endingsCell,
  }, "There are no runs yet."));
}

// Show the standings of one track of a round, or nothing if they are empty.
async function standingsCard(round, track) {
  const { items } = await get(path`rounds/${round.name}/standings`, { track });
  if (!items.length) return null;
  return card([`Round ${round.name}`, h("small", `${track.replace("_", "-")} track`)], table(items, {
    "#Rank": (standing) => standing.rank,
    "Team": (standing) => standing.team,
    "#Score": (standing) => formatNumber(standing.score, 5),
    "#Problem faults": (standing) => standing.problem_faults,
  }));
}

export async function renderList({ params }) {
  const rounds = await get("rounds");
  const standings = rounds.items.flatMap((round) => TRACKS.map((track) => standingsCard(round, track)));
  return [heading(title), await Promise.all([modelsCard(params), runsCard(params), ...standings])];
}
