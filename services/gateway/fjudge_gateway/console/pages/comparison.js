// Two rows of the models' leaderboard, compared problem by problem.

import { get, queryString } from "../api.js";
import {
  FIGURE_FILTER, boardControls, explanationList, exportButtons, findingList, formatFigure, warningList,
} from "../boards.js";
import { card, link, notice, table } from "../components.js";
import { h } from "../dom.js";

const PAGE = "leaderboards/comparison";

// Return the ids of the rows that the parameters name. The best other row stands in for one that the board lacks.
function choosePair(rows, params) {
  const ids = rows.map((row) => row.id);
  const first = ids.includes(params.first) ? params.first : ids.find((id) => id !== params.second);
  const others = ids.filter((id) => id !== first);
  return { first, second: others.includes(params.second) ? params.second : others[0] };
}

function pickers(rows, pair, params) {
  function picker(side, otherSide) {
    function onChange({ target: { value } }) {
      const other = value === pair[otherSide] ? pair[side] : pair[otherSide];
      location.hash = `#/${PAGE}${queryString({ ...params, [side]: value, [otherSide]: other })}`;
    }
    return h("label", `${side} row`, h("select", { value: pair[side], onChange, "aria-label": `${side} row` },
      rows.map((row) => h("option", { key: row.id, value: row.id }, row.label))));
  }
  return h("div.pair", picker("first", "second"), picker("second", "first"));
}

function gapsTable({ problems, wins, losses, figure: { unit } }) {
  const largest = Math.abs(problems[0]?.difference);
  const figureCell = (cell) => [formatFigure(cell.value, unit), " ", h("small", `n=${cell.attempts}`)];
  const bar = ({ difference }) => h("div.gap",
    h(difference > 0 ? "div.ahead" : "div.behind", { style: { width: `${50 * Math.abs(difference) / largest}%` } }));
  return table(problems.slice(0, wins + losses), {
    "problem": (gap) => link("problems", gap.problem),
    "#first row": (gap) => figureCell(gap.first),
    "#second row": (gap) => figureCell(gap.second),
    "#difference": (gap) => formatFigure(gap.difference, unit, "exceptZero"),
    "#contribution": (gap) => formatFigure(gap.contribution, unit, "exceptZero"),
    "behind or ahead": bar,
  }, "The rows differ on no problem.");
}

export async function renderComparison(params) {
  const { top, query: { figure, ...boardQuery } } = await boardControls(PAGE, params, FIGURE_FILTER);
  const board = await get("leaderboards/models", boardQuery);
  if (board.items.length < 2) {
    return [top, card("Comparison", warningList(board, PAGE, params), h("p.empty", "A comparison needs two rows."))];
  }
  const pair = choosePair(board.items, params);
  const query = { ...boardQuery, figure, ...pair };
  const comparison = await get(PAGE, query);
  return [top, card(["Comparison", exportButtons("comparison", "comparison", ["csv", "md", "tex"], query)],
    pickers(board.items, pair, params),
    notice(comparison.significant ? "good" : "muted", comparison.summary),
    h("p", comparison.board.summary),
    warningList(comparison.board, PAGE, params),
    gapsTable(comparison),
    explanationList([], comparison.notes),
    findingList(comparison.board))];
}
