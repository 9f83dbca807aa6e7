// The details of the step that is selected in a timeline.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, duration, number, pretty } from "../format.js";
import { icon } from "../icons.js";
import { exposureList, itemPiece } from "../items.js";
import { callLink } from "../links.js";
import { agentChip, card, code, properties } from "../widgets.js";

const TITLES = {
  task: "Run",
  turn: "",
  function: "Tool",
  model: "Model call",
  mcp_tools: "MCP tools",
};

const part = (title, ...body) => h("div.part", h("h3", title), body);

export async function inspect(trace, step) {
  const kind = TITLES[step.kind] ?? step.kind[0].toUpperCase() + step.kind.slice(1);
  const took = step.ended_at === null ? "not finished" : duration(step.ended_at - step.started_at);
  return card(
    kind ? `${kind} · ${step.name}` : step.name,
    took,
    step.error &&
      h(
        "div.part.trouble",
        h("h3", String(step.error.message)),
        step.error.data && code(pretty(step.error.data)),
      ),
    step.kind === "model" ? await modelCall(trace, step) : span(step),
  );
}

async function modelCall(trace, step) {
  const { call } = await get("call", { id: trace.trace_id, index: step.data.call });
  const href = callLink(trace.trace_id, step.data.call);
  return [
    h("div.part", h("a.button.primary", { href }, "See what the model saw", icon("arrow"))),
    call.input.length > 0 &&
      part(
        `Last of ${count(call.input.length, "item")} sent`,
        itemPiece(call.input.at(-1), call.origins.at(-1)),
      ),
    call.output.length > 0 &&
      part(
        "Answer",
        call.output.map((item) => itemPiece(item, "model")),
      ),
    call.exposure && part("Context that reached the model", exposureList(call.exposure)),
  ];
}

function span({ kind, data, input_tokens, output_tokens }) {
  const {
    input,
    output,
    dropped,
    tools,
    handoffs,
    from_agent,
    to_agent,
    triggered,
    call_id,
    output_type,
    ...rest
  } = data;
  const facts = properties({
    From: from_agent && agentChip(from_agent),
    To: to_agent && agentChip(to_agent),
    Verdict: triggered === undefined ? null : triggered ? "Tripped" : "Passed",
    Tools: tools?.map((tool) => h("span.chip", typeof tool === "string" ? tool : pretty(tool))),
    "May hand to": handoffs?.length ? handoffs.map(agentChip) : null,
    "Output type": output_type,
    "Call id": call_id && h("code", call_id),
    Tokens:
      input_tokens + output_tokens
        ? `${number(input_tokens)} in, ${number(output_tokens)} out`
        : null,
  });
  return [
    input !== undefined && part(kind === "function" ? "Arguments" : "Input", code(pretty(input))),
    output !== undefined && part(kind === "function" ? "Result" : "Output", code(pretty(output))),
    Object.entries(rest).map(([name, value]) => part(name, code(pretty(value)))),
    facts.hasChildNodes() && h("div.part", facts),
    dropped?.length > 0 &&
      part(
        "Dropped by the handoff's filter",
        dropped.map((item) => itemPiece(item, "dropped")),
      ),
  ];
}
