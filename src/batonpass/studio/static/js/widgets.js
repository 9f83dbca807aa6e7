// The small pieces that pages are made of.

import { fill, h, refill } from "./dom.js";
import { number } from "./format.js";
import { icon } from "./icons.js";

const STATUS_LABELS = {
  ok: "Done",
  error: "Error",
  tripwire: "Tripwire",
  running: "Running",
  waiting: "Waiting",
  cancelled: "Cancelled",
  unfinished: "Unfinished",
};
const HUES = [275, 165, 235, 330, 60, 195, 125, 305];
const FOLD_CHARS = 1500;
const PAGE_ROWS = 50;
const MOST_ROWS = 1000; // in one request
const hues = new Map(JSON.parse(sessionStorage.getItem("hues")));

/** Each agent keeps one colour for as long as the studio is open. */
export function hueOf(agent) {
  if (!hues.has(agent)) {
    hues.set(agent, HUES[hues.size % HUES.length]);
    sessionStorage.setItem("hues", JSON.stringify([...hues]));
  }
  return { "--hue": hues.get(agent) };
}

export const agentChip = (agent) => h("span.chip.agent", { style: hueOf(agent) }, agent);
export const statusChip = (status) => h(`span.status.${status}`, STATUS_LABELS[status]);

export const agentPath = (agents) =>
  h(
    "span.path",
    { title: agents.join(" → ") },
    agents.map((agent, index) => [index > 0 && icon("right"), agentChip(agent)]),
  );

/** The top of a page. Escape follows the last of `crumbs`, which are pairs of text and address. */
export const heading = (title, { crumbs = [], facts = [], actions = [] } = {}) =>
  h(
    "header.heading",
    crumbs.length > 0 &&
      h(
        "div.crumbs",
        crumbs.map(([text, href]) => [h("a", { href, "data-key": "Escape" }, text), icon("right")]),
      ),
    h("div.title", h("h1", { title }, title), h("div.actions", actions)),
    facts.length > 0 && h("div.facts", facts),
  );

export const card = (title, aside, ...body) =>
  h("section.card", h("header", h("h2", title), aside && h("span.aside", aside)), body);

export const empty = (title, text) => h("div.empty", h("h2", title), h("p", text));

export const stat = (label, value, note) =>
  h("div.card.stat", h("span.label", label), h("strong", value), h("span.note", note));

/** A list of names and values, without the values that are missing. */
export const properties = (values) =>
  h(
    "dl.properties",
    Object.entries(values).map(
      ([name, value]) => (value ?? "") !== "" && [h("dt", name), h("dd", value)],
    ),
  );

/** One choice among `options`, which are pairs of value and label. */
export function segments(label, options, chosen, choose) {
  const buttons = options.map(([value, text]) => {
    const onclick = ({ currentTarget }) => {
      for (const button of buttons) button.ariaPressed = button === currentTarget;
      choose(value);
    };
    return h("button", { "aria-pressed": String(value === chosen), onclick }, text);
  });
  return h("div.segments", { role: "group", "aria-label": label }, buttons);
}

/** Stored text as it is, folded if it is long. */
export function text(content, spec = "div.text") {
  if (content.length <= FOLD_CHARS) return h(spec, content);
  const onclick = () => fill(block, content);
  const block = h(
    spec,
    `${content.slice(0, FOLD_CHARS)}… `,
    h("button.link", { onclick }, `Show all ${number(content.length)} characters`),
  );
  return block;
}

export const code = (content) => text(content, "pre.code");

/**
 * A list that grows on request. `load({limit, before})` fetches rows, latest first, `timeOf` gives
 * a row's time and `draw` all of their elements. `reload()` fetches the latest rows again.
 */
export function pagedList({ load, timeOf, draw }) {
  const element = h("div.paged");
  let rows = [];
  let wanted = PAGE_ROWS;
  let latest;
  async function fetchRows(kept, limit) {
    const before = kept.length ? timeOf(kept.at(-1)) : null;
    const request = (latest = load({ limit, before }).catch((error) => error));
    const fetched = await request;
    if (request !== latest) return;
    if (fetched instanceof Error) return refill(element, empty("Cannot load", fetched.message));
    rows = [...kept, ...fetched];
    const onclick = () => {
      wanted = rows.length + PAGE_ROWS;
      fetchRows(rows, PAGE_ROWS);
    };
    refill(
      element,
      draw(rows),
      fetched.length === limit && h("button.more", { onclick }, "Show older"),
    );
  }
  return { element, reload: () => fetchRows([], Math.min(wanted, MOST_ROWS)) };
}
