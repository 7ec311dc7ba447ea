// Describes elements for Preact, which changes only the parts of the page that differ from its last description.
// Every string becomes a text node, so submitted text is never parsed as HTML.

import { createElement } from "./vendor/preact-11.3.0/preact.mjs";

export { Component, createRef, render } from "./vendor/preact-11.3.0/preact.mjs";

// The tags and attributes that a problem's statement may use.
const PROSE_TAGS = new Set(
  "p br hr h1 h2 h3 h4 h5 h6 ul ol li em strong del sub sup code pre blockquote table thead tbody tr th td".split(" "));
const MATH_TAGS =
  /^m(ath|row|i|n|o|text|space|frac|sqrt|root|sub|sup|subsup|under|over|underover|table|tr|td|style|padded|phantom)$/;
const SAFE_ATTRIBUTES = new Set(`start colspan rowspan display displaystyle mathvariant stretchy fence form accent
  linethickness columnalign movablelimits width minsize maxsize lspace rspace`.split(/\s+/));

// A falsy child other than 0 shows nothing but keeps its place, so its siblings are not rebuilt when it appears.
function normalise(child) {
  if (Array.isArray(child)) return child.map(normalise);
  return child || child === 0 ? child : null;
}

// Describe an HTML or SVG element, or a component: h("td.number", { title: "..." }, ...children).
// The attributes are optional, and children may be nested arrays. Give a `key` to each item of a list that can change.
export function h(type, ...children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (typeof type !== "string") return createElement(type, attributes, ...normalise(children));
  const [tag, ...classes] = type.split(".");
  return createElement(tag, { class: classes.join(" ") || null, ...attributes }, ...normalise(children));
}

// Describe a node with only the allowed tags and attributes. Any other element is replaced by its children.
function safeCopy(node) {
  if (node.nodeType === Node.TEXT_NODE) return node.data;
  if (node.nodeType !== Node.ELEMENT_NODE) return null;
  const tag = node.localName;
  const children = [...node.childNodes].map(safeCopy);
  const href = node.getAttribute("href");
  if (tag === "a" && /^https?:\/\//i.test(href)) return h("a", { href, rel: "noreferrer" }, children);
  if (!MATH_TAGS.test(tag) && !PROSE_TAGS.has(tag)) return children;
  const safe = [...node.attributes].filter(({ name }) => SAFE_ATTRIBUTES.has(name));
  return h(tag, Object.fromEntries(safe.map(({ name, value }) => [name, value])), children);
}

// Describe the HTML of a problem's statement, keeping only prose, formulas and links to the web.
export function sanitize(html) {
  return h("div.prose", safeCopy(new DOMParser().parseFromString(html, "text/html").body));
}
