// The cards of a problem's page that show what a solver is given: schemas, packages, public files and other facts.

import { downloadButton } from "../actions.js";
import { get, segments } from "../api.js";
import { card, collapsible, definitionList, table, textBlock } from "../components.js";
import { h } from "../dom.js";
import { countOf, formatDuration } from "../format.js";

const SCHEMA_TITLES = {
  instance_schema: "Instance schema",
  solution_schema: "Solution schema",
  solution_json_schema: "JSON Schema that a solution must match",
};
const MAX_UNFOLDED_FILES = 12;

function factText(value) {
  if (Array.isArray(value)) return value.map(factText).join(", ");
  return typeof value === "string" ? value : JSON.stringify(value);
}

// Return a label and a text for each fact, and for each member of one that is an object.
function flatten(facts, prefix = "") {
  return Object.entries(facts).filter(([, value]) => value != null).flatMap(([name, value]) => {
    const label = prefix + name.replaceAll("_", " ");
    return value.constructor === Object ? flatten(value, `${label}: `) : [[label, factText(value)]];
  });
}

function filesCard({ id, files }, instances) {
  const instanceOf = (name) => instances.find((instance) => instance.file === name);
  const describe = (instance) => instance && `${instance.name}, with ${formatDuration(instance.time_limit_s)}`;
  const list = table(files, {
    "File": (name) => h("code", name),
    ...(instances.length > 0 && { "Instance": (name) => describe(instanceOf(name)) }),
    "# ": (name) => downloadButton("Download", name.split("/").pop(), `problems/${segments(id)}/-/files/${segments(name)}`),
  }, "The problem has no public files.");
  return card("Public files", files.length > MAX_UNFOLDED_FILES ? collapsible(countOf(files.length, "file"), list) : list);
}

// Return the Python packages that a problem asks for, or null if it is not judged in a Python environment.
// Only an optimisation problem publishes them. The others' are in the manifest.
async function fetchPackages({ id, kind, about }) {
  if (kind === "algorithmic") return null;
  if (about.packages) return about.packages;
  const { spec } = await get(`manifests/${segments(id)}`);
  const lists = [spec, spec.stand_in, spec.image_extras, spec.verifier].map((part) => part?.requirements ?? []);
  return [...new Set([...lists.flat(), ...spec.comparison?.packages ?? []])];
}

export async function materialCards(problem) {
  const { packages: _, instances = [], ...others } = problem.about;
  const packages = await fetchPackages(problem);
  const facts = flatten(others).filter(([label]) => !Object.hasOwn(SCHEMA_TITLES, label.replaceAll(" ", "_")));
  return [
    card(null, collapsible("The statement as written", textBlock(problem.statement))),
    facts.length > 0 && card("About", definitionList(Object.fromEntries(facts))),
    Object.entries(SCHEMA_TITLES).map(([name, title]) => others[name] && card(title, textBlock(others[name]))),
    packages && card("Packages", h("p", packages.length ? h("code", packages.join(", ")) : "None is added to the base environment.")),
    filesCard(problem, instances),
  ];
}
