// Traces grouped by `group_id` or session, and one such conversation as a chat.

import { get } from "../api.js";
import { h } from "../dom.js";
import { compact, count, duration, moment, number } from "../format.js";
import { conversationLink, traceLink } from "../links.js";
import { agentPath, empty, heading, pagedList, statusChip } from "../widgets.js";
import { outcome } from "./traces.js";

const COLUMNS = ["Conversation", "Latest message", "Latest path", "Runs", "Tokens", "Active"];

export async function conversationsPage({ onChange }) {
  const list = pagedList({
    load: (page) => get("conversations", page),
    timeOf: ({ latest }) => latest.started_at,
    draw: (found) => (found.length ? table(found) : nothing()),
  });
  await list.reload();
  onChange(list.reload);
  return h("div.page", heading("Conversations"), list.element);
}

const table = (conversations) =>
  h(
    "div.card.rows.conversations",
    h(
      "div.row.head",
      COLUMNS.map((title) => h("span", title)),
    ),
    conversations.map(row),
  );

const row = ({ conversation, traces, errors, tokens, latest }) =>
  h(
    "a.row",
    { href: conversationLink(conversation), "data-row": conversation },
    h(
      "span.lines",
      h("code", conversation),
      errors > 0 && h("span.outcome.error", count(errors, "error")),
    ),
    h("span.lines", h("strong", latest.input ?? latest.name), outcome(latest)),
    agentPath(latest.path),
    h("span.figure", number(traces)),
    h("span.figure", compact(tokens)),
    h("span.figure.note", moment(latest.started_at)),
  );

const nothing = () =>
  empty("No conversations yet", [
    "Runs that share a session or a ",
    h("code", "group_id"),
    " are grouped here.",
  ]);

export async function conversationPage({ parts: [conversation], onChange }) {
  const list = pagedList({
    load: (page) => get("traces", { conversation, ...page }),
    timeOf: (trace) => trace.started_at,
    draw: (traces) =>
      traces.length ? h("div.exchanges", traces.toReversed().map(exchange)) : nothing(),
  });
  await list.reload();
  onChange(list.reload);
  return h(
    "div.page.chat",
    heading(conversation, { crumbs: [["Conversations", "#/conversations"]] }),
    list.element,
  );
}

function exchange(trace) {
  const tokens = count(trace.input_tokens + trace.output_tokens, "token");
  const facts = [tokens, duration(trace.ended_at - trace.started_at), moment(trace.started_at)];
  return [
    h("div.question", trace.input ?? trace.name),
    h(
      "a.card.answer",
      { href: traceLink(trace.trace_id), "data-row": trace.trace_id },
      h("header", agentPath(trace.path), statusChip(trace.status)),
      outcome(trace),
      h("span.note", facts.join(" · ")),
    ),
  ];
}
