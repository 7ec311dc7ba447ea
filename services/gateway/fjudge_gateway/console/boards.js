// What the leaderboards' pages share. All that explains a board comes from the gateway, in the words of its exports.

import { downloadButton } from "./actions.js";
import { queryString } from "./api.js";
import { badge, collapsible, heading, link, notice, table } from "./components.js";
import { h } from "./dom.js";
import { filterForm, known, resolveFilters } from "./filters.js";

const FILTERS = {
  k: null,
  kind: [undefined, "algorithmic", "research", "optimization", "paper", "all"],
  play: [undefined, "single", "episode", "episode_with_evaluations", "run", "all"],
  network: [undefined, "none", "allowlist", "open"],
  convention: ["by_model", "avg_scores"],
  problem: null,
  batch: known("batch"),
  owner: known("token"),
  merge: null,
  isolation: ["isolated", "in_process"],
};
const BOARD_PARAMS = [...Object.keys(FILTERS), "gpu", "all_problems"];
export const FIGURE_FILTER = { figure: ["score_at_1", "avg_at_k", "score_at_k", "pass_at_1", "pass_at_k"] };
const VIEWS = { "leaderboards": "Table", "leaderboards/heat-map": "Heat map", "leaderboards/comparison": "Compare two" };
const EXPORT_LABELS = { csv: "CSV", md: "Markdown", tex: "LaTeX", svg: "SVG" };

const pick = (params, names) => Object.fromEntries(names.map((name) => [name, params[name]]));
export const pageLink = (page, params, label) => h("a", { href: `#/${page}${queryString(params)}` }, label);

// Return the top of one of the VIEWS, and the query that its parameters stand for.
export async function boardControls(page, params, moreFilters = {}) {
  const fields = { ...moreFilters, ...FILTERS };
  const { exact, remarks } = await resolveFilters(page, params, fields);
  const tabs = Object.entries(VIEWS).map(([view, label]) => h("a.tab",
    { href: `#/${view}${queryString(pick(params, BOARD_PARAMS))}`, "aria-current": view === page ? "page" : null }, label));
  return {
    top: [heading("Leaderboards", tabs), filterForm(page, params, fields), remarks],
    query: pick(exact, [...BOARD_PARAMS, ...Object.keys(moreFilters)]),
  };
}

export const exportButtons = (route, fileStem, extensions, query) => extensions.map((extension) =>
  downloadButton(EXPORT_LABELS[extension], `${fileStem}.${extension}`, `leaderboards/${route}/${extension}`, query));

// Format a figure, given its column's unit.
export function formatFigure(value, unit, signDisplay = "negative") {
  const digits = { score: 2, rate: 1, rating: 0 }[unit];
  const style = unit === "rate" ? "percent" : "decimal";
  const options = { style, signDisplay, useGrouping: false, minimumFractionDigits: digits, maximumFractionDigits: digits };
  return value.toLocaleString("en", options);
}

// Show a board's warnings. One that names something left out links to the board that has it.
export function warningList(board, page, params, gpuParam = "gpu") {
  const choose = (name, value, label = value) => [" ", pageLink(page, { ...params, [name]: value }, label), " "];
  const choices = {
    few_attempts: () => choose("k", "1", "Use k = 1"),
    kinds_left_out: () => Object.keys(board.kinds_left_out).map((kind) => choose("kind", kind)),
    plays_left_out: () => Object.keys(board.plays_left_out).map((play) => choose("play", play)),
    in_process_left_out: () => choose("isolation", "in_process", "Rank those"),
    gpus_left_out: () => [
      Object.keys(board.gpus_left_out).map((gpu) => choose(gpuParam, gpu)),
      board.gpu && choose(gpuParam, "none", "Leave out all GPU tasks"),
    ],
    void_left_out: () => choose("all_problems", "true", "Include them"),
    void_included: () => choose("all_problems", null, "Leave them out"),
  };
  return board.warnings.length > 0 && notice("caution",
    h("ul.warnings", board.warnings.map(({ code, text }) => h("li", h("span", text), choices[code]?.()))));
}

// Show what each column means, and the conventions.
export const explanationList = (columns, notes) => h("ul.notes",
  columns.map((column) => h("li", h("strong", column.heading), `: ${column.meaning}`)),
  notes.map((note) => h("li", note)));

// Show the findings with their messages, which the warnings leave out.
export function findingList(board) {
  const findings = Object.entries(board.findings).flatMap(([problem, own]) => own.map((each) => ({ problem, ...each })));
  return findings.length > 0 && collapsible("What the problem check found", table(findings, {
    "Problem": (finding) => link("problems", finding.problem),
    "Finding": (finding) => [badge(finding.level), finding.voids_scores && badge("broken", "voids scores")],
    "Message": (finding) => [finding.message, h("small.line", finding.check)],
  }));
}
