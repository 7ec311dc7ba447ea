// The leaderboards: models by score, runs on paper tasks by pass rate, and the standings of each round.

import { ApiError, get, getBlob, path } from "../api.js";
import { boardControls, explanationList, exportButtons, findingList, formatFigure, warningList } from "../boards.js";
import { card, collapsible, link, networkBadge, table } from "../components.js";
import { h } from "../dom.js";
import { formatNumber, shortId } from "../format.js";
import { renderComparison } from "./comparison.js";
import { renderHeatMap } from "./heat-map.js";

export const title = "Leaderboards";

const EXPORTS = ["csv", "md", "tex", "svg"];
const TRACKS = ["main", "self_hosted"];
const FIGURE_UNITS = ["score", "rate", "rating"];

let chartUrl; // the object URL of the chart on show, which must be revoked when the chart is replaced

const isFigure = (column) => FIGURE_UNITS.includes(column.unit);
const line = (text) => text && h("small.line", text);
const nameCell = (row) => [
  h("strong", row.model), line(row.harness), line(`by ${row.owners.join(", ")}`),
  row.evaluations > 0 && line(`evaluations: ${row.evaluations}`), networkBadge(row.network_access),
];

// Show a figure above its confidence interval and the number of attempts behind it.
function figureCell({ value, low, high }, unit, attempts) {
  const interval = low != null && `${formatFigure(low, unit)}–${formatFigure(high, unit)}`;
  return [h("strong", formatFigure(value, unit)), line(interval), line(`n=${attempts}`)];
}

function modelFigure(row, { field, unit }, board) {
  if (!row[field]) return "–";
  const calledFor = field === "elo" ? "" : `/${row.problems * (field.endsWith("_k") ? board.k : 1)}`;
  return figureCell(row[field], unit, `${row[field].attempts}${calledFor}`);
}

function runFigure(row, { field, unit }) {
  if (row[field] === null) return "–";
  const [low, high] = field === "pass_rate" ? row.interval : [];
  return figureCell({ value: row[field], low, high }, unit, row.counted);
}

// Show a board's rows. The first count is what a row covers. The others share a column, and are left out if they are 0.
function boardTable(board, figure, moreColumns, emptyMessage) {
  const [coverage, ...counts] = board.columns.filter((column) => column.unit === "count");
  return h("div.board", table(board.items, {
    "model": nameCell,
    [`#${coverage.heading}`]: (row) => row[coverage.field],
    ...Object.fromEntries(board.columns.filter(isFigure).map((column) =>
      [`#${column.heading}`, (row) => figure(row, column, board)])),
    "counts": (row) => counts.map(({ field, heading }) => row[field] > 0 && line(`${heading}: ${row[field]}`)),
    ...moreColumns,
  }, emptyMessage));
}

const versionsTable = (versionsByProblem) => table(Object.entries(versionsByProblem), {
  "Problem": ([problem]) => link("problems", problem),
  "Versions": ([, versions]) => h("code", versions.map(shortId).join(", ")),
});

const details = (board) => [
  board.items.length > 0 && [
    explanationList(board.columns.filter(isFigure), board.notes),
    collapsible("The other columns", explanationList(board.columns.filter((column) => !isFigure(column)), [])),
    collapsible("Problem versions", versionsTable(board.versions)),
  ],
  findingList(board),
];

async function modelsCard(params, query) {
  const [board, chart] = await Promise.all([get("leaderboards/models", query), getBlob("leaderboards/models/svg", query)]);
  URL.revokeObjectURL(chartUrl);
  chartUrl = URL.createObjectURL(chart);
  return card(["Models", exportButtons("models", "leaderboard", EXPORTS, query)],
    h("p", board.summary),
    warningList(board, "leaderboards", params),
    boardTable(board, modelFigure, {}, "No submissions match. A submission counts here only if it names a model."),
    details(board),
    board.items.length > 0 && h("img.figure", { src: chartUrl, alt: "The scores as a bar chart" }));
}

function endingsCell(row) {
  const occurred = Object.entries(row.endings).filter(([, count]) => count);
  return occurred.map(([ending, count]) => line(`${count} ${ending.replaceAll("_", " ")}`));
}

async function runsCard(params, { owner, merge, all_problems }) {
  const query = { owner, merge, all_problems, gpu: params.runs_gpu };
  const board = await get("leaderboards/runs", query);
  return card(["Runs on paper tasks", exportButtons("runs", "runs", EXPORTS, query)],
    h("p", board.summary),
    warningList(board, "leaderboards", params, "runs_gpu"),
    boardTable(board, runFigure, { "endings": endingsCell, "last run": (row) => row.date }, "No runs match."),
    details(board));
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
  const [{ top, query }, rounds] = await Promise.all([boardControls("leaderboards", params), get("rounds")]);
  const standings = rounds.items.flatMap((round) => TRACKS.map((track) => standingsCard(round, track)));
  return [top, await Promise.all([modelsCard(params, query), runsCard(params, query), ...standings])];
}

export function renderDetail({ id, params }) {
  if (id === "heat-map") return renderHeatMap(params);
  if (id === "comparison") return renderComparison(params);
  throw new ApiError(404, "there is no such view of the leaderboard");
}
