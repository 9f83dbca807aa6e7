// Draws agents and the handoffs between them, left to right from the first agent.

import { h, svg } from "./dom.js";
import { hueOf } from "./widgets.js";

const NODE_HEIGHT = 34;
const ROW_GAP = 20;
const COLUMN_GAP = 84;
const MARGIN = 14;
const NAME_CHARS = 26;
const ruler = document.createElement("canvas").getContext("2d");

/**
 * `agents` are `{name, used}`. `edges` are `{source, target, label, weight, tool}`; one with no
 * label was possible and not taken.
 */
export function agentGraph(agents, edges) {
  const { nodes, width, height } = layOut(agents, edges);
  const ordered = edges.toSorted((a, b) => Boolean(a.label) - Boolean(b.label));
  const drawn = ordered.map((edge) => {
    const twoWay = edges.some(
      (other) => other.source === edge.target && other.target === edge.source,
    );
    return drawEdge(edge, nodes.get(edge.source), nodes.get(edge.target), twoWay);
  });
  const summary = edges
    .filter((edge) => edge.label)
    .map((edge) => `${edge.source} to ${edge.target}`);
  return h(
    "div.graph",
    svg(
      "svg",
      {
        viewBox: `0 0 ${width} ${height}`,
        width,
        role: "img",
        "aria-label": `Handoffs: ${summary.join(", ") || "none"}`,
      },
      drawn.map(({ line }) => line),
      [...nodes.values()].map(drawNode),
      drawn.map(({ label }) => label),
    ),
  );
}

function columnsOf(agents, edges) {
  const depths = new Map();
  for (const { name } of agents) {
    if (depths.has(name)) continue;
    depths.set(name, 0);
    // A Map's iterator also visits what is added meanwhile, which makes this breadth first.
    for (const [source, depth] of depths) {
      for (const edge of edges) {
        if (edge.source === source && !depths.has(edge.target)) depths.set(edge.target, depth + 1);
      }
    }
  }
  const columns = [];
  for (const [name, depth] of depths) (columns[depth] ??= []).push(name);
  return columns;
}

function layOut(agents, edges) {
  ruler.font = `600 12.5px ${getComputedStyle(document.body).fontFamily}`;
  const columns = columnsOf(agents, edges);
  const used = new Set(agents.filter((agent) => agent.used).map((agent) => agent.name));
  const heightOf = (column) => column.length * (NODE_HEIGHT + ROW_GAP) - ROW_GAP;
  const height = Math.max(...columns.map(heightOf)) + 2 * MARGIN;
  const nodes = new Map();
  let x = MARGIN;
  columns.forEach((column, depth) => {
    const labels = column.map((name) =>
      name.length > NAME_CHARS ? `${name.slice(0, NAME_CHARS)}…` : name,
    );
    const width = Math.max(...labels.map((label) => ruler.measureText(label).width), 50) + 28;
    const top = (height - heightOf(column) + NODE_HEIGHT) / 2;
    column.forEach((name, row) => {
      const y = top + row * (NODE_HEIGHT + ROW_GAP);
      nodes.set(name, { name, label: labels[row], used: used.has(name), depth, x, y, width });
    });
    x += width + COLUMN_GAP;
  });
  const sideways = edges.some(
    (edge) =>
      nodes.get(edge.source).depth === columns.length - 1 &&
      nodes.get(edge.target).depth === columns.length - 1,
  );
  return { nodes, height, width: x - COLUMN_GAP + MARGIN + (sideways ? 56 : 0) };
}

function drawNode({ name, label, used, x, y, width }) {
  return svg(
    used ? "g.node.used" : "g.node",
    { style: hueOf(name) },
    svg("title", name),
    svg("rect", { x, y: y - NODE_HEIGHT / 2, width, height: NODE_HEIGHT, rx: 9 }),
    svg("text", { x: x + width / 2, y }, label),
  );
}

function drawEdge({ label, weight = 0, tool }, from, to, twoWay) {
  const forward = from.depth < to.depth;
  const sideways = from.depth === to.depth;
  // Two lanes keep an edge and its way back apart.
  const lane = twoWay || sideways ? (forward || (sideways && from.y > to.y) ? -7 : 7) : 0;
  const [x1, y1] = [forward || sideways ? from.x + from.width : from.x, from.y + lane];
  const [tip, y2] = [forward ? to.x : to.x + to.width, to.y + (sideways ? -lane : lane)];
  const x2 = tip + (forward ? -8 : 8);
  const bend = sideways ? x1 + (from.y < to.y ? 36 : 62) : (x1 + x2) / 2;
  const line = svg(
    `g.edge${label ? ".taken" : ""}${tool ? ".tool" : ""}`,
    svg("path.line", {
      d: `M${x1} ${y1}C${bend} ${y1} ${bend} ${y2} ${x2} ${y2}`,
      style: { "--weight": weight },
    }),
    svg("path.head", { d: `M${tip} ${y2}L${x2} ${y2 - 4.5}v9z` }),
  );
  // A label sits nearer to the end that has fewer edges beside it.
  const t = sideways ? 0.5 : forward ? 0.68 : twoWay ? 0.55 : 0.32;
  const along = (a, b, c, d) =>
    (1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t ** 3 * d;
  return {
    line,
    label: label && drawLabel(label, along(x1, bend, bend, x2), along(y1, y1, y2, y2)),
  };
}

function drawLabel(label, x, y) {
  const width = Math.max(17, label.length * 6.2 + 9);
  return svg(
    "g.badge",
    svg("rect", { x: x - width / 2, y: y - 8.5, width, height: 17, rx: 8.5 }),
    svg("text", { x, y }, label),
  );
}
