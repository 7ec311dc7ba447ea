// The form that sets a page's query parameters.
//
// `fields` maps each parameter to what it takes:
//   ["", "a", "b"]     one of these choices, where "" is shown as "any"
//   null               any text
//   known("model")     text, for which the gateway offers its values: "problem", "model", "token" or "batch"

import { get, path, queryString } from "./api.js";
import { notice } from "./components.js";
import { Component, createRef, h } from "./dom.js";

const TYPING_PAUSE_MS = 200;
const MAX_LINKED_MATCHES = 10;

export const known = (filter) => ({ valuesOf: filter });

const fetchValues = async (filter, params) => (await get(path`filter-values/${filter}`, params)).items;

// A text field that offers the values which contain its text.
class KnownInput extends Component {
  state = { values: [] };

  offerSoon(input) {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.offer(input), TYPING_PAUSE_MS);
  }

  async offer(input) {
    const text = input.value;
    // The field works without offers, and the page's own load reports an outage.
    const values = await fetchValues(this.props.filter, { text: text.trim() }).catch(() => []);
    if (text === input.value) this.setState({ values });
  }

  render({ name, filter }, { values }) {
    const list = `values-of-${name}`;
    const onFocus = (event) => this.offer(event.target);
    const onInput = (event) => this.offerSoon(event.target);
    // Tokens are offered by name, unless several have the same.
    const isUnique = (label) => values.filter((other) => other.label === label).length === 1;
    const option = ({ value, label }) => h("option", isUnique(label) ? { value: label } : { value, label });
    return [
      h("input", { name, list, maxLength: 200, autocomplete: "off", "aria-label": labelOf(name), onFocus, onInput }),
      h("datalist", { id: list, key: filter }, values.map(option)),
    ];
  }
}

const labelOf = (name) => name.replaceAll("_", " ");

function field(name, takes) {
  if (takes?.valuesOf) return h(KnownInput, { name, filter: takes.valuesOf });
  if (!takes) return h("input", { name, maxLength: 200, autocomplete: "off" });
  return h("select", { name, "aria-label": labelOf(name) },
    takes.map((choice) => h("option", { key: choice, value: choice }, choice || "any")));
}

// The fields own their text. One is overwritten only when its parameter is changed from outside, as by a link.
class FilterForm extends Component {
  form = createRef();
  inForm = {}; // each parameter, as the form last sent or received it

  componentDidMount() {
    for (const name in this.props.fields) this.receive(name);
  }

  componentDidUpdate(previous) {
    if (previous.params === this.props.params) return; // a refresh, or the page's content until its new URL has loaded
    for (const name in this.props.fields) {
      if ((this.props.params[name] ?? "") !== this.inForm[name]) this.receive(name);
    }
  }

  receive(name) {
    const takes = this.props.fields[name];
    this.inForm[name] = this.props.params[name] ?? "";
    this.form.current.elements.namedItem(name).value = this.inForm[name] || (Array.isArray(takes) ? takes[0] : "");
  }

  apply(event) {
    event.preventDefault();
    const entries = [...new FormData(this.form.current)].map(([name, value]) => [name, value.trim()]);
    this.inForm = Object.fromEntries(entries);
    location.hash = `#/${this.props.page}${queryString({ ...this.props.params, ...this.inForm, cursor: null })}`;
  }

  clear() {
    this.form.current.reset();
    this.inForm = Object.fromEntries(Object.keys(this.props.fields).map((name) => [name, ""]));
    location.hash = `#/${this.props.page}`;
  }

  render({ fields }) {
    const apply = (event) => this.apply(event);
    return h("form.filters", { ref: this.form, onSubmit: apply, onChange: apply },
      Object.entries(fields).map(([name, takes]) => h("label", { key: name }, labelOf(name), field(name, takes))),
      h("button", "Filter"),
      h("button", { type: "button", onClick: () => this.clear() }, "Clear"));
  }
}

// Show the form. It keeps the parameters for which it has no field.
export const filterForm = (page, params, fields) => h(FilterForm, { page, params, fields });

// For a route that takes only exact values: return `exact`, which is `params` with the value that the text of each
// `known` field stands for, and `remarks` to show about any text that stands for several.
export async function resolveFilters(page, params, fields) {
  const exact = { ...params };
  const remarks = await Promise.all(Object.entries(fields).map(async ([name, takes]) => {
    if (!takes?.valuesOf || !params[name]) return null;
    const matches = await fetchValues(takes.valuesOf, { text: params[name], closest: true });
    exact[name] = matches[0]?.value ?? params[name];
    if (matches.length < 2) return null;
    const describe = ({ value, label }) => (label === value ? value : `${label} (${value})`);
    const choice = (match, index) => [
      index > 0 && ", ", h("a", { href: `#/${page}${queryString({ ...params, [name]: match.value })}` }, describe(match)),
    ];
    return notice("caution", `“${params[name]}” matches more than one ${takes.valuesOf}. Shown: ${describe(matches[0])}. Others: `,
      matches.slice(1, MAX_LINKED_MATCHES).map(choice));
  }));
  return { exact, remarks };
}
