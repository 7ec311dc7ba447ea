// One figure for each row of the models' leaderboard, on each problem.

import { get } from "../api.js";
import { FIGURE_FILTER, boardControls, explanationList, exportButtons, findingList, warningList } from "../boards.js";
import { card, link } from "../components.js";
import { h } from "../dom.js";

const PAGE = "leaderboards/heat-map";
const MAX_LEVEL_HEADINGS = 6; // more rows than this have their names turned on their side

function grid({ board, figure, problems, cells }) {
  if (!problems.length) return h("p.empty", "No submissions match.");
  const scale = figure.unit === "rate" ? 100 : 1;
  const top = cells.flat().reduce((highest, cell) => Math.max(highest, scale * (cell?.value ?? 0)), 100);

  function cellOf(row, problem, cell) {
    if (!cell) return h("td", "–");
    const share = Math.max(0, scale * cell.value / top);
    const title = `${row.label} on ${problem}: ${(scale * cell.value).toFixed(2)}, n=${cell.attempts}`;
    return h(`td.${share >= 0.55 ? "dark" : "light"}`, { title, style: { "--share": `${100 * share}%` } },
      cell.attempts ? Math.round(scale * cell.value) : "•");
  }

  const head = h(board.items.length > MAX_LEVEL_HEADINGS ? "tr.turned" : "tr",
    h("th", "problem"), board.items.map((row) => h("th", { scope: "col" }, h("span", row.label))));
  const body = problems.map((problem, position) => h("tr", { key: problem },
    h("th", { scope: "row" }, link("problems", problem)),
    board.items.map((row, index) => cellOf(row, problem, cells[index][position]))));
  return h("div.scroll.wide.heat-map", { tabIndex: 0 }, h("table", h("thead", head), h("tbody", body)));
}

export async function renderHeatMap(params) {
  const { top, query } = await boardControls(PAGE, params, FIGURE_FILTER);
  const heatMap = await get(PAGE, query);
  return [top, card(["Heat map", exportButtons("heat-map", "heat-map", ["csv", "svg"], query)],
    h("p", heatMap.summary),
    warningList(heatMap.board, PAGE, params),
    grid(heatMap),
    explanationList([], heatMap.notes),
    findingList(heatMap.board))];
}
