// A trace's steps as rows, each with a bar that places it in time.

import { h } from "../dom.js";
import { compact, duration } from "../format.js";
import { icon } from "../icons.js";
import { callLink } from "../links.js";
import { hueOf } from "../widgets.js";

const KINDS = ["task", "agent", "turn", "model", "function", "handoff", "guardrail"];

export function timeline(trace, steps, select) {
  const total = Math.max(trace.ended_at - trace.started_at, 1e-6);
  const scale = h(
    "span.scale",
    h("span", "0"),
    h("span", duration(total / 2)),
    h("span", duration(total)),
  );
  return h(
    "div.rows.timeline",
    h("div.row.head", h("span", "Step"), scale, h("span", "Tokens"), h("span", "Time")),
    steps.map((step) => row(trace, step, total, select)),
  );
}

function row(trace, step, total, select) {
  const seconds = (step.ended_at ?? trace.ended_at) - step.started_at;
  const tokens = step.input_tokens + step.output_tokens;
  const href = step.kind === "model" && callLink(trace.trace_id, step.data.call);
  const open = () => href && location.assign(href);
  const attributes = {
    tabindex: 0,
    "data-row": step.id,
    style: { "--depth": Math.min(step.depth, 12), ...(step.kind === "agent" && hueOf(step.name)) },
    onfocus: () => select(step),
    ondblclick: open,
    onkeydown: ({ key }) => key === "Enter" && open(),
  };
  const bar = {
    "--start": (step.started_at - trace.started_at) / total,
    "--length": seconds / total,
  };
  const trouble = step.data.triggered ? ".tripped" : step.error ? ".failed" : "";
  return h(
    `div.row.${KINDS.includes(step.kind) ? step.kind : "custom"}${trouble}`,
    attributes,
    h(
      "span.name",
      icon(step.kind),
      h("span", { title: step.name }, step.name),
      flag(step),
      href && h("a.open", { href, tabindex: -1 }, "Request", icon("right")),
    ),
    h("span.track", h("span.bar", { style: bar })),
    h("span.figure.note", tokens ? compact(tokens) : ""),
    h("span.figure", step.ended_at === null ? "…" : duration(seconds)),
  );
}

function flag({ data, error }) {
  if (data.triggered) return h("span.chip.warning", "tripped");
  if (/tripwire/i.test(error?.message)) return h("span.chip.warning", "stopped");
  if (error) return h("span.chip.danger", "error");
  if (data.answered === false) return h("span.chip", "no answer");
  return data.dropped?.length > 0 && h("span.chip.warning", `${data.dropped.length} dropped`);
}
