// The list of traces, with search and filters.

import { get, queryString } from "../api.js";
import { fill, h } from "../dom.js";
import { compact, duration, moment } from "../format.js";
import { icon } from "../icons.js";
import { traceLink } from "../links.js";
import { agentPath, empty, heading, pagedList, segments, statusChip } from "../widgets.js";

const TYPING_PAUSE_MS = 150;
const KINDS = [
  ["", "All"],
  ["errors", "Errors"],
  ["tripwires", "Tripwires"],
];
const COLUMNS = ["Status", "Question and answer", "Path", "Tokens", "Time", "Started"];

export async function tracesPage({ query, onChange }) {
  const filters = Object.fromEntries(
    ["search", "agent", "only"].map((key) => [key, query.get(key) ?? ""]),
  );
  const list = pagedList({
    load: (page) => get("traces", { ...filters, ...page }),
    timeOf: (trace) => trace.started_at,
    draw: (traces) =>
      traces.length ? table(traces) : nothing(Object.values(filters).some(Boolean)),
  });
  const change = (key, value) => {
    filters[key] = value;
    history.replaceState(null, "", `#/traces${queryString(filters)}`);
    list.reload();
  };
  await list.reload();
  onChange(list.reload);
  return h(
    "div.page",
    heading("Traces"),
    h(
      "div.toolbar",
      searchBox(filters.search, (value) => change("search", value)),
      agentMenu(filters.agent, (value) => change("agent", value), onChange),
      segments("Show", KINDS, filters.only, (value) => change("only", value)),
    ),
    list.element,
  );
}

function searchBox(value, search) {
  let timer;
  const oninput = ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(() => target.isConnected && search(target.value), TYPING_PAUSE_MS);
  };
  const placeholder = "Search questions, answers, tools and ids";
  return h(
    "label.search",
    icon("search"),
    h("input", {
      type: "search",
      value,
      placeholder,
      "aria-label": "Search",
      "data-key": "/",
      oninput,
    }),
    h("kbd", "/"),
  );
}

function agentMenu(chosen, choose, onChange) {
  const option = (agent) => h("option", { value: agent }, agent || "Every agent");
  const onchange = ({ target }) => choose(target.value);
  const menu = h("select", { "aria-label": "Agent", onchange }, option(chosen));
  async function load() {
    const agents = [...new Set(["", ...(await get("agents")), menu.value])];
    const { value } = menu;
    if (agents.length !== menu.length) fill(menu, agents.map(option)).value = value;
  }
  load();
  onChange(load);
  return menu;
}

const table = (traces) =>
  h(
    "div.card.rows.traces",
    h(
      "div.row.head",
      COLUMNS.map((title) => h("span", title)),
    ),
    traces.map(row),
  );

const row = (trace) =>
  h(
    "a.row",
    { href: traceLink(trace.trace_id), "data-row": trace.trace_id },
    statusChip(trace.status),
    h("span.lines", h("strong", trace.input ?? trace.name), outcome(trace)),
    agentPath(trace.path),
    h("span.figure", compact(trace.input_tokens + trace.output_tokens)),
    h("span.figure", duration(trace.ended_at - trace.started_at)),
    h("span.figure.note", moment(trace.started_at)),
  );

/** How a trace ended, in a line. */
export function outcome({ status, tripwire, error, output }) {
  if (status === "waiting") return h("span.outcome", "Waiting for approval");
  if (tripwire) return h("span.outcome.tripwire", `Stopped by ${tripwire}`);
  return error ? h("span.outcome.error", error) : h("span.outcome", output ?? "");
}

const nothing = (filtered) =>
  filtered
    ? empty("No trace matches", "Try fewer words, or another filter.")
    : empty("No traces yet", [
        "Run an agent, or try ",
        h("code", "batonpass demo"),
        ". Runs appear here as they happen.",
      ]);
