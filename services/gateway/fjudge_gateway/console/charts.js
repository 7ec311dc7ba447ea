// Small charts, as SVG that stretches to its box.

import { h, svg } from "./dom.js";

const HEIGHT = 100;

const frame = (width, label, ...shapes) =>
  svg("svg", { class: "chart", viewBox: `0 0 ${width} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": label }, shapes);

// One area for each series, of its last `width` values.
export function areas(series, width, label) {
  const top = Math.max(1, ...Object.values(series).flat()) * 1.1;
  return frame(width - 1, label, Object.entries(series).map(([name, values]) => {
    const points = values.map((value, place) => `${width - values.length + place},${HEIGHT * (1 - value / top)}`).join(" ");
    return svg("g", { class: name },
      svg("polygon", { points: `${width - values.length},${HEIGHT} ${points} ${width - 1},${HEIGHT}` }),
      svg("polyline", { points }));
  }));
}

// One stacked bar for each row, of its fields `names`.
export function bars(rows, names, describe, label) {
  const top = Math.max(1, ...rows.map((row) => names.reduce((sum, name) => sum + row[name], 0)));
  const shapes = rows.map((row, place) => {
    let y = HEIGHT;
    return names.map((name) => {
      const height = HEIGHT * row[name] / top;
      return svg("g", { class: name }, svg("rect", { x: place + 0.12, y: y -= height, width: 0.76, height }, svg("title", {}, describe(row))));
    });
  });
  return h("div.plot", h("small", `${top} a minute`), frame(rows.length, label, shapes));
}

// A part of a track, from `start` to `end`, both between 0 and 1.
export function stretch(start, end, name) {
  const bar = svg("rect", { x: 1000 * start, width: Math.max(6, 1000 * (end - start)), height: HEIGHT });
  return h("div.track", frame(1000, name, svg("g", { class: name }, bar)));
}
