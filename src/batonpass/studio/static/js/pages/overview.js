// Figures over all traces of a period.

import { get, queryString } from "../api.js";
import { fill, h } from "../dom.js";
import { compact, count, duration, moment, number, percent } from "../format.js";
import { agentGraph } from "../graph.js";
import { agentChip, agentPath, card, empty, heading, hueOf, segments, stat } from "../widgets.js";

const PERIODS = [
  ["1", "Hour"],
  ["24", "Day"],
  ["168", "Week"],
  ["", "All"],
];
const EDGES_DRAWN = 30;

const sum = (rows, value) => rows.reduce((total, row) => total + value(row), 0);
const tokensOf = (agent) => agent.input_tokens + agent.output_tokens;

export async function overviewPage({ query, onChange }) {
  let hours = query.get("hours") ?? "";
  const body = h("div.stack");
  async function load() {
    const asked = hours;
    const overview = await get("overview", { hours });
    if (asked === hours)
      fill(
        body,
        overview.traces
          ? figures(overview)
          : empty("No traces in this period", "Runs are counted here as they happen."),
      );
  }
  const choose = (value) => {
    hours = value;
    history.replaceState(null, "", `#/overview${queryString({ hours })}`);
    load();
  };
  await load();
  onChange(load);
  return h(
    "div.page",
    heading("Overview", { actions: segments("Period", PERIODS, hours, choose) }),
    body,
  );
}

function figures({
  traces,
  errors,
  tripwires,
  median_seconds,
  p95_seconds,
  agents,
  handoffs,
  periods,
}) {
  const [passed, returned] = [
    sum(handoffs, (edge) => edge.count),
    sum(handoffs, (edge) => edge.hand_backs),
  ];
  const tokens = sum(agents, tokensOf);
  return [
    h(
      "div.stats",
      stat(
        "Traces",
        number(traces),
        count(
          sum(agents, (agent) => agent.calls),
          "model call",
        ),
      ),
      stat(
        "Error rate",
        percent(errors, traces),
        `${count(errors, "error")} · ${count(tripwires, "tripwire")}`,
      ),
      stat("Median latency", duration(median_seconds), `95th percentile ${duration(p95_seconds)}`),
      stat(
        "Hand-backs",
        percent(returned, passed),
        `${number(returned)} of ${count(passed, "handoff")}`,
      ),
      stat("Tokens", compact(tokens), `${number(Math.round(tokens / traces))} a trace`),
    ),
    card(
      "Traces over time",
      [h("span.key.fine", "no error"), h("span.key.failed", "error")],
      activity(periods),
    ),
    handoffs.length > 0 &&
      card("Handoffs", null, h("div.handoffs", graph(handoffs), handoffTable(handoffs))),
    agents.length > 0 && card("Agents", null, agentTable(agents)),
  ];
}

function activity(periods) {
  const most = Math.max(...periods.map((period) => period.traces));
  const column = ({ started_at, traces, errors }) =>
    h(
      "span",
      { title: `${moment(started_at)}: ${count(traces, "trace")}, ${count(errors, "error")}` },
      h("span.failed", { style: { "--share": errors / most } }),
      h("span.fine", { style: { "--share": (traces - errors) / most } }),
    );
  return h(
    "div.activity",
    h("div.axis", h("span", number(most)), h("span", "0")),
    h("div.columns", periods.map(column)),
    h(
      "div.times",
      [0, periods.length / 2, periods.length - 1].map((index) =>
        h("span", moment(periods[index].started_at)),
      ),
    ),
  );
}

function graph(handoffs) {
  const edges = handoffs.slice(0, EDGES_DRAWN).map((edge) => ({
    ...edge,
    label: compact(edge.count),
    weight: edge.count / handoffs[0].count,
  }));
  // The busiest source comes first, and the graph grows from it.
  const names = new Set(edges.flatMap((edge) => [edge.source, edge.target]));
  return agentGraph(
    [...names].map((name) => ({ name, used: true })),
    edges,
  );
}

const head = (...titles) =>
  h(
    "div.row.head",
    titles.map((title) => h("span", title)),
  );
const figure = (text) => h("span.figure", text);

const handoffTable = (handoffs) =>
  h(
    "div.rows",
    head("From and to", "Handoffs", "Hand-backs"),
    handoffs.map((edge) =>
      h(
        "div.row",
        agentPath([edge.source, edge.target]),
        figure(number(edge.count)),
        figure(edge.hand_backs ? number(edge.hand_backs) : "–"),
      ),
    ),
  );

const agentTable = (agents) =>
  h(
    "div.rows.agents",
    head("Agent", "Share of tokens", "Tokens in", "Tokens out", "Traces", "Calls", "Mean call"),
    agents.map((agent) =>
      h(
        "a.row",
        { href: `#/traces${queryString({ agent: agent.agent })}`, "data-row": agent.agent },
        h("span", agentChip(agent.agent)),
        h(
          "span.share",
          {
            style: {
              ...hueOf(agent.agent),
              "--share": tokensOf(agent) / (tokensOf(agents[0]) || 1),
            },
          },
          percent(tokensOf(agent), sum(agents, tokensOf)),
        ),
        [agent.input_tokens, agent.output_tokens, agent.traces, agent.calls].map((value) =>
          figure(compact(value)),
        ),
        figure(duration(agent.calls ? agent.seconds / agent.calls : null)),
      ),
    ),
  );
