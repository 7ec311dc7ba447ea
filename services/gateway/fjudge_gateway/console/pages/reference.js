// The API, from the gateway's OpenAPI document.

import { get } from "../api.js";
import { h } from "../dom.js";
import { badge, card, fold, heading, table } from "../parts.js";

export const title = "API reference";

function typeOf(schema = {}) {
  if (schema.$ref) return schema.$ref.split("/").pop();
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" | ");
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  return schema.type === "array" ? `[${typeOf(schema.items || undefined)}]` : schema.format ?? schema.type ?? "any";
}

const withCode = (words = "") => words.split("`").map((part, place) => place % 2 ? h("code", part) : part);

const fields = (rows) => rows.length > 0 && table(rows, {
  "Name": (f) => [h("code", f.name), f.required && h("small", " required"), f.in && h("small", ` in ${f.in}`)],
  "Type": (f) => h("code", typeOf(f.schema)),
  "Note": (f) => withCode(f.schema.description),
});

const properties = (schema) => [
  schema.description && h("p", withCode(schema.description)),
  fields(Object.entries(schema.properties ?? {}).map(([name, own]) => ({ name, schema: own, required: schema.required?.includes(name) }))),
];

export async function list() {
  const { paths, components: { schemas } } = await get("openapi.json");
  const bodies = (label, content = {}) => Object.entries(content).map(([media, { schema }]) =>
    [h("h3", `${label}: `, h("code", schema ? `${typeOf(schema)}, as ${media}` : media)), schema && properties(schemas[typeOf(schema)] ?? schema)]);
  const routes = Object.entries(paths).flatMap(([place, methods]) => Object.entries(methods).map(([method, route]) => ({ place, method, ...route })));
  const topics = Map.groupBy(routes, (route) => route.place.match(/^\/api\/v1\/([^/]+)/)?.[1] ?? "health");
  const describe = (route) => {
    const [status, answer] = Object.entries(route.responses)[0];
    const line = [badge(route.method === "get" ? "queued" : "partial", route.method.toUpperCase()), h("code", route.place), h("small", withCode(route.summary))];
    return fold(line, fields(route.parameters), bodies("Body", route.requestBody?.content), bodies(status, answer.content));
  };
  return [
    heading(title, h("a", { href: "/api/v1/openapi.json" }, "openapi.json")),
    [...topics].map(([topic, own]) => card(topic, own.map(describe))),
    card("Records", Object.entries(schemas).sort().map(([name, schema]) => fold(h("code", name), properties(schema)))),
  ];
}
