// Small SVG charts that stretch to fill their box. The name of a series is also the CSS class that colours it.

import { h } from "./dom.js";

const HEIGHT = 100;
const TRACK_WIDTH = 1000;
const MIN_BAR_WIDTH = 6; // keeps a very short range visible

function frame(width, label, shapes) {
  const viewBox = `0 0 ${width} ${HEIGHT}`;
  return h("svg", { class: "chart", viewBox, preserveAspectRatio: "none", role: "img", "aria-label": label }, shapes);
}

// Draw one area for each series. The chart has room for `width` values, and the newest is at its right edge.
export function areaChart(series, width, label) {
  const yMax = Math.max(1, ...Object.values(series).flat()) * 1.1;
  const areas = Object.entries(series).map(([name, values]) => {
    const left = width - values.length;
    const points = values.map((value, index) => `${left + index},${HEIGHT * (1 - value / yMax)}`).join(" ");
    return h("g", { class: name },
      h("polygon", { points: `${left},${HEIGHT} ${points} ${width - 1},${HEIGHT}` }),
      h("polyline", { points }));
  });
  return frame(width - 1, label, areas);
}

// Draw one bar for each minute, by stacking its counts in `fields`. `tooltip` returns a minute's hover text.
export function perMinuteChart(minutes, fields, tooltip, label) {
  const total = (minute) => fields.reduce((sum, field) => sum + minute[field], 0);
  const yMax = Math.max(1, ...minutes.map(total));
  const bars = minutes.map((minute, index) => {
    let y = HEIGHT;
    return fields.map((field) => {
      const height = HEIGHT * minute[field] / yMax;
      y -= height;
      const segment = h("rect", { x: index + 0.12, y, width: 0.76, height }, h("title", {}, tooltip(minute)));
      return h("g", { class: field }, segment);
    });
  });
  return h("div.plot", h("small", `${yMax} a minute`), frame(minutes.length, label, bars));
}

// Draw a horizontal track that is filled from `start` to `end`, which are both between 0 and 1.
export function rangeBar(start, end, name) {
  const width = Math.max(MIN_BAR_WIDTH, TRACK_WIDTH * (end - start));
  const bar = h("rect", { x: TRACK_WIDTH * start, width, height: HEIGHT });
  return h("div.track", frame(TRACK_WIDTH, name, h("g", { class: name }, bar)));
}
