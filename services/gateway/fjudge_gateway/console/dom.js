// Makes elements. Every string becomes a text node, so nothing that was submitted is ever parsed as HTML.

const SVG = "http://www.w3.org/2000/svg";
const MATH = "http://www.w3.org/1998/Math/MathML";
const PROSE = new Set("p br hr h1 h2 h3 h4 h5 h6 ul ol li em strong code pre blockquote table thead tbody tr th td".split(" "));
const FORMULAS = /^m(ath|row|i|n|o|text|space|frac|sqrt|root|sub|sup|subsup|under|over|underover|table|tr|td|style|padded|phantom)$/;
const HARMLESS = /^(start|display|displaystyle|mathvariant|stretchy|fence|form|accent|linethickness|columnalign)$/;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

// h("td.number", {title: "..."}, children...), where the attributes may be left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  return fill(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

export const svg = (tag, attributes, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

// A rendered statement, with only the elements and attributes of prose and of formulas.
export function filtered(html) {
  function copy(node) {
    if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeType === Node.TEXT_NODE && node.data;
    const tag = node.localName, children = [...node.childNodes].map(copy);
    const kept = Object.fromEntries([...node.attributes].filter((a) => HARMLESS.test(a.name)).map((a) => [a.name, a.value]));
    if (FORMULAS.test(tag)) return fill(document.createElementNS(MATH, tag), kept, children);
    return PROSE.has(tag) ? h(tag, kept, children) : children;
  }
  return h("div.prose", copy(new DOMParser().parseFromString(html, "text/html").body));
}
