// One trace: its timeline, the path through its agents, and the step that is selected.

import { get, queryString } from "../api.js";
import { fill, h, refill } from "../dom.js";
import { count, duration, moment, number } from "../format.js";
import { agentGraph } from "../graph.js";
import { icon } from "../icons.js";
import { conversationLink } from "../links.js";
import { card, heading, statusChip } from "../widgets.js";
import { inspect } from "./run-inspector.js";
import { timeline } from "./run-timeline.js";

export async function runPage({ parts: [id], onChange }) {
  const [top, left, graph, inspector] = [h("div"), h("div.steps"), h("div"), h("div.inspector")];
  let shown;
  let selected;

  async function select(trace, step) {
    if (selected === step) return;
    selected = step;
    for (const row of left.querySelectorAll("[data-row]")) {
      row.classList.toggle("selected", row.dataset.row === step.id);
    }
    const details = await inspect(trace, step).catch((error) => h("p.hint", error.message));
    if (selected === step) fill(inspector, details);
  }

  async function load() {
    const { trace, steps } = await get("trace", { id });
    id = trace.trace_id; // "last" must not come to mean another trace
    const version = [trace.ended_at, trace.status, steps.length].join();
    if (version === shown) return;
    shown = version;
    fill(top, header(trace, steps));
    fill(graph, graphCard(steps));
    refill(
      left,
      card(
        "Timeline",
        count(steps.length, "step"),
        timeline(trace, steps, (step) => select(trace, step)),
      ),
    );
    const step = steps.find((step) => step.id === selected?.id) ?? mostTelling(steps);
    if (step) await select(trace, step);
  }

  await load();
  onChange(load);
  return h("div.page", top, h("div.run", left, h("div.side", graph, inspector)));
}

const mostTelling = (steps) =>
  steps.find((step) => step.data.triggered) ??
  steps.findLast((step) => step.error) ??
  steps.findLast((step) => step.kind === "model") ??
  steps[0];

function header(trace, steps) {
  const conversation = trace.group_id ?? trace.session_id;
  const download = {
    href: `api/export${queryString({ id: trace.trace_id })}`,
    download: `${trace.trace_id}.json`,
  };
  return heading(trace.input ?? trace.name, {
    crumbs: [["Traces", "#/traces"]],
    actions: [
      conversation && h("a.button", { href: conversationLink(conversation) }, "Conversation"),
      h("a.button", download, icon("download"), "Export"),
    ],
    facts: [
      statusChip(trace.status),
      !steps.some((step) => step.error) && trace.error && h("span.outcome.error", trace.error),
      h("span", moment(trace.started_at)),
      h("span", duration(trace.ended_at - trace.started_at)),
      h("span", count(trace.calls, "model call")),
      h("span", `${number(trace.input_tokens)} tokens in, ${number(trace.output_tokens)} out`),
      h("code.id", trace.trace_id),
      Object.entries(trace.metadata ?? {}).map(([key, value]) =>
        h("span.chip", `${key}: ${typeof value === "string" ? value : JSON.stringify(value)}`),
      ),
    ],
  });
}

function graphCard(steps) {
  const agents = new Map();
  const edges = new Map();
  const edge = (source, target) => {
    const key = JSON.stringify([source, target]);
    for (const name of [source, target]) if (!agents.has(name)) agents.set(name, { name });
    if (!edges.has(key)) edges.set(key, { source, target, order: [] });
    return edges.get(key);
  };
  const ancestors = [];
  let handoffs = 0;
  for (const step of steps) {
    ancestors.length = step.depth;
    if (step.kind === "agent") {
      agents.set(step.name, { name: step.name, used: true });
      for (const target of step.data.handoffs ?? []) edge(step.name, target);
      const caller = ancestors.findLast((above) => above.kind === "agent");
      const label = ancestors.some((above) => above.kind === "guardrail") ? "check" : "tool";
      if (caller) Object.assign(edge(caller.name, step.name), { tool: true, label });
    } else if (step.kind === "handoff" && step.data.to_agent) {
      const taken = edge(step.data.from_agent ?? "?", step.data.to_agent);
      taken.order.push(++handoffs);
      taken.label = taken.order.length > 3 ? `×${taken.order.length}` : taken.order.join(", ");
    }
    ancestors.push(step);
  }
  return (
    agents.size > 0 &&
    card("Path", count(handoffs, "handoff"), agentGraph([...agents.values()], [...edges.values()]))
  );
}
