// Formats numbers, sizes, durations and ids as text.

// Round to `digits` significant digits. A missing value is shown as a dash.
export const formatNumber = (value, digits = 6) => value == null ? "–" : String(Number(value.toPrecision(digits)));

export const formatBytes = (count) => `${formatNumber(count / 2 ** 20, 4)} MiB`;

export function formatDuration(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 120) return `${formatNumber(seconds, 3)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return `${formatNumber(seconds / 3600, 2)} h`;
}

// Return the seconds from one timestamp to another, or until now if `end` is missing.
export const secondsBetween = (start, end) => ((end ? new Date(end) : Date.now()) - new Date(start)) / 1000;

export const countOf = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

export const shortId = (id) => id.slice(0, 12);

// Return the start of a text's first line, with an ellipsis if the line is longer.
export function excerpt(text, maxLength) {
  const [line] = text.split("\n", 1);
  return line.length > maxLength ? `${line.slice(0, maxLength)}…` : line;
}
