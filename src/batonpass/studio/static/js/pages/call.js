// One model call: all that was sent, where each piece came from, and the answer.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { count, duration, number, pretty } from "../format.js";
import { icon } from "../icons.js";
import { exposureList, itemPiece, piece } from "../items.js";
import { callLink, traceLink } from "../links.js";
import { agentChip, card, code, heading, properties, segments, text } from "../widgets.js";

const ITEMS_AT_ONCE = 100;

export async function callPage({ parts: [id, position] }) {
  const index = position - 1;
  const { trace, call } = await get("call", { id, index });
  const pieces = h("div.stack", readable(call));
  const views = {
    readable,
    json: (call) => card("As stored", null, h("pre.code.whole", pretty(call))),
  };
  const step = (to, key, name, label) =>
    h(
      "a.button",
      {
        href: to >= 0 && to < trace.calls && callLink(trace.trace_id, to),
        "data-key": key,
        "aria-label": label,
      },
      icon(name),
    );
  return h(
    "div.page",
    heading(`Model call ${position} of ${trace.calls}`, {
      crumbs: [
        ["Traces", "#/traces"],
        [trace.input ?? trace.name, traceLink(trace.trace_id)],
      ],
      facts: [
        agentChip(call.agent),
        h("code", call.model),
        h("span", duration(call.ended_at - call.started_at)),
      ],
      actions: [
        segments(
          "View",
          [
            ["readable", "Readable"],
            ["json", "JSON"],
          ],
          "readable",
          (view) => fill(pieces, views[view](call)),
        ),
        step(index - 1, "[", "left", "Previous call"),
        step(index + 1, "]", "right", "Next call"),
      ],
    }),
    h("div.call", pieces, h("div.stack", side(call))),
  );
}

function readable(call) {
  const withheld = call.instructions === null && call.input.length === 0;
  return [
    card(
      "Sent to the model",
      count(call.input.length, "item"),
      withheld &&
        h("p.hint", "No content was stored: sensitive data is off, or the session is encrypted."),
      call.instructions !== null && piece("instructions", "", text(call.instructions)),
      call.held > 0 &&
        h(
          "p.hint",
          `The provider already held the first ${count(call.held, "item")}, which were not sent again.`,
        ),
      inputFrom(call, call.input.length),
    ),
    card(
      "Answer",
      call.usage ? count(call.usage.output_tokens, "token") : "none",
      !call.usage && h("p.hint", "The call failed or was cancelled."),
      call.output.map((item) => itemPiece(item, "model")),
    ),
    call.dropped.length > 0 &&
      card(
        "Dropped by the handoff's filter",
        `${count(call.dropped.length, "item")}, not sent`,
        call.dropped.map((item) => itemPiece(item, "dropped")),
      ),
  ];
}

/** The items before `end`, of which only the latest are drawn until more are asked for. */
function inputFrom(call, end) {
  const start = Math.max(end - ITEMS_AT_ONCE, 0);
  const onclick = ({ currentTarget }) => currentTarget.replaceWith(...inputFrom(call, start));
  const pieces = call.input.slice(start, end).map((item, offset) => {
    const element = itemPiece(item, call.origins[start + offset]);
    element.classList.toggle("held", start + offset < call.held);
    return element;
  });
  return start
    ? [h("button.more", { onclick }, `Show earlier items (${number(start)})`), ...pieces]
    : pieces;
}

function side({
  exposure,
  tools,
  usage,
  settings,
  output_schema,
  response_id,
  previous_response_id,
}) {
  const set = Object.entries(settings).filter(([, value]) => value !== null);
  return [
    card("Context that reached the model", null, h("div.part", exposureList(exposure))),
    card("Tools offered", number(tools.length), tools.map(tool)),
    card(
      "Details",
      null,
      h(
        "div.part",
        properties({
          "Tokens in": usage && number(usage.input_tokens),
          "From cache": usage?.input_tokens_details.cached_tokens
            ? number(usage.input_tokens_details.cached_tokens)
            : null,
          "Tokens out": usage && number(usage.output_tokens),
          Reasoning: usage?.output_tokens_details.reasoning_tokens
            ? number(usage.output_tokens_details.reasoning_tokens)
            : null,
          Response: response_id && h("code", response_id),
          Follows: previous_response_id && h("code", previous_response_id),
          ...Object.fromEntries(
            set.map(([name, value]) => [name, h("code", JSON.stringify(value))]),
          ),
        }),
      ),
    ),
    output_schema && card("Output schema", null, h("div.part", code(pretty(output_schema)))),
  ];
}

const tool = ({ name, kind, description, parameters }) =>
  h(
    "details.tool",
    h("summary", icon(kind === "handoff" ? "handoff" : "function"), h("code", name)),
    description && text(description),
    parameters && code(pretty(parameters)),
  );
