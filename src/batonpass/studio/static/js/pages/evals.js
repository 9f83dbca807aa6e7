// The reports of `batonpass eval`: the latest ones, and one in full.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { count, duration, moment, number, percent } from "../format.js";
import { traceLink } from "../links.js";
import { agentChip, agentPath, card, empty, heading, segments, stat } from "../widgets.js";

const ROWS_DRAWN = 500;
const share = (value) => percent(value, 1);
const whole = (value) => number(Math.round(value));
const MEASURES = [
  ["right_tool", "Right tool", share],
  ["errors", "Errors", share],
  ["calls", "Model calls", (value) => value.toFixed(2)],
  ["tokens", "Tokens", whole],
  ["seconds", "Latency", duration],
];

const head = (...titles) =>
  h(
    "div.row.head",
    titles.map((title) => h("span", title)),
  );
const figure = (text) => h("span.figure", text);

/** An agent, or one of "(error)" and "(tripwire)". */
function place(name) {
  if (name === "(error)") return h("span.chip.danger", "error");
  return name === "(tripwire)" ? h("span.chip.warning", "tripwire") : agentChip(name);
}

export async function evalsPage() {
  const reports = await get("evals");
  const columns = [
    "Agent",
    "Model",
    "Accuracy and its 95% interval",
    "Cases",
    "Tokens a case",
    "Ran",
  ];
  return h(
    "div.page",
    heading("Evals"),
    reports.length
      ? h("div.card.rows.evals", head(...columns), reports.map(reportRow))
      : empty("No evals yet", ["Run ", h("code", "batonpass eval module:agent cases.csv"), "."]),
  );
}

const reportRow = ({ name, agent, model, accuracy, interval, cases, per_case, ended_at }) =>
  h(
    "a.row",
    { href: `#/evals/${encodeURIComponent(name)}`, "data-row": name },
    h("span", agentChip(agent)),
    h("span.lines", h("code", model)),
    h(
      "span.accuracy",
      { title: interval.map(share).join(" to ") },
      h("strong.figure", share(accuracy)),
      h("span", { style: { "--low": interval[0], "--high": interval[1], "--at": accuracy } }),
    ),
    figure(number(cases)),
    figure(whole(per_case.tokens)),
    h("span.figure.note", moment(ended_at)),
  );

export async function evalPage({ parts: [name] }) {
  const report = await get("eval", { name });
  const facts = [report.model, count(report.cases, "case"), moment(report.ended_at)];
  const runs = runList(report);
  return h(
    "div.page",
    heading(`Eval of ${report.agent}`, {
      crumbs: [["Evals", "#/evals"]],
      facts: facts.map((fact) => h("span", fact)),
    }),
    h(
      "div.stack",
      figures(report),
      h(
        "div.findings",
        card("Where cases ended", "Choose a cell to list its runs", matrix(report, runs.showCell)),
        report.comparison && card("Split or merged", "Means per case", comparison(report)),
      ),
      runs.element,
      h("p.note", effects(report)),
    ),
  );
}

const figures = ({ accuracy, interval, per_case: cost, triage_share, agent }) =>
  h(
    "div.stats",
    stat("Accuracy", share(accuracy), `95% interval ${interval.map(share).join(" to ")}`),
    stat("Model calls", cost.calls.toFixed(2), "a case"),
    stat(
      "Tokens",
      whole(cost.tokens),
      `${whole(cost.input_tokens)} in · ${whole(cost.output_tokens)} out`,
    ),
    stat(
      "Median latency",
      duration(cost.median_seconds),
      `95th percentile ${duration(cost.p95_seconds)}`,
    ),
    stat("Spent on triage", share(triage_share), `of the tokens went to ${agent}`),
  );

function matrix({ confusion }, choose) {
  const rows = Object.entries(confusion).map(([name, row]) => [name, new Map(Object.entries(row))]);
  const reached = [
    ...new Set([...Object.keys(confusion), ...rows.flatMap(([, row]) => [...row.keys()])]),
  ];
  function cell(expected, row, actual) {
    if (!row.has(actual)) return h("td.note", "·");
    const style = { "--share": row.get(actual) / [...row.values()].reduce((a, b) => a + b) };
    const title = `Expected ${expected}, reached ${actual}`;
    const onclick = () => choose(expected, actual, title);
    const kind = expected === actual ? "right" : "wrong";
    return h("td", h(`button.${kind}`, { style, title, onclick }, number(row.get(actual))));
  }
  return h(
    "div.matrix",
    h(
      "table",
      h(
        "tr",
        h("th.note", "Expected ↓ reached →"),
        reached.map((name) => h("th", { scope: "col" }, place(name))),
      ),
      rows.map(([expected, row]) =>
        h(
          "tr",
          h("th", { scope: "row" }, place(expected)),
          reached.map((actual) => cell(expected, row, actual)),
        ),
      ),
    ),
  );
}

const comparison = (report) =>
  h(
    "div.rows.comparison",
    head("", "Split", "Merged", "Better"),
    MEASURES.map(([key, title, shown]) => {
      const { split, merged, better, p_value } = report.comparison[key];
      const chance = p_value < 0.001 ? "p < 0.001" : `p = ${p_value.toFixed(3)}`;
      const verdict = better ? h("strong", better) : "within noise";
      return h(
        "div.row",
        h("span", title),
        figure(shown(split)),
        figure(shown(merged)),
        h("span", verdict, h("span.note", ` · ${chance}`)),
      );
    }),
  );

function runList({ outcomes, misses, merged }) {
  const lists = { Misses: misses, All: outcomes, ...(merged.length && { Merged: merged }) };
  const element = h("div.stack");
  function show(title, runs) {
    const options = Object.entries(lists).map(([key, list]) => [
      key,
      `${key} ${number(list.length)}`,
    ]);
    const aside = runs.length > ROWS_DRAWN ? `The first ${ROWS_DRAWN}` : count(runs.length, "run");
    const chooser = segments("Runs", options, title, (key) => {
      show(key, lists[key]);
      element.querySelector('[aria-pressed="true"]').focus();
    });
    fill(element, h("div.actions", chooser), card(title, aside, runs.length > 0 && runTable(runs)));
  }
  misses.length ? show("Misses", misses) : show("All", outcomes);
  const showCell = (expected, actual, title) =>
    show(
      title,
      outcomes.filter((run) => run.expected === expected && run.actual === actual),
    );
  return { element, showCell };
}

const runTable = (runs) =>
  h(
    "div.rows.eval-runs",
    head("Input", "Expected", "Path", "Calls", "Tokens", "Latency"),
    runs
      .slice(0, ROWS_DRAWN)
      .map((run, index) =>
        h(
          "a.row",
          { href: run.trace_id && traceLink(run.trace_id), "data-row": index, title: run.source },
          h(
            "span.lines",
            h("strong", { title: run.input }, run.input),
            run.problem
              ? h("span.outcome.error", { title: run.problem }, run.problem)
              : h("span.outcome", run.tools.join(", ") || "No tool call"),
          ),
          h("span", place(run.expected)),
          agentPath(run.path),
          figure(number(run.calls)),
          figure(number(run.input_tokens + run.output_tokens)),
          figure(duration(run.seconds)),
        ),
      ),
  );

function effects({ stood_in, left_out, run_tools }) {
  const calls = Object.entries(stood_in).map(([tool, times]) => `${tool} ×${times}`);
  const lists = { "Stood in for": calls, "Left out": left_out, "Run for real": run_tools };
  return Object.entries(lists).map(
    ([what, names]) => names.length > 0 && `${what}: ${names.join(", ")}. `,
  );
}
