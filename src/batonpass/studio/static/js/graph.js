// Draws agents and the handoffs between them, left to right from the first agent.

import { h, svg } from "./dom.js";
import { hueOf } from "./widgets.js";

const NODE_HEIGHT = 38;
const ROW_GAP = 16;
const COLUMN_GAP = 130;
const MARGIN = 14;
const NAME_CHARS = 26;
const ruler = document.createElement("canvas").getContext("2d");

/**
 * `agents` are `{name, used}`. `edges` are `{source, target, label, weight, tool}`; one with no
 * label was possible and not taken.
 */
export function agentGraph(agents, edges) {
  const { nodes, width, height } = layOut(agents, edges);
  const links = edges.map((edge) => ({
    ...edge,
    from: nodes.get(edge.source),
    to: nodes.get(edge.target),
  }));
  const drawn = links
    .toSorted((a, b) => Boolean(a.label) - Boolean(b.label))
    .map((link) => drawEdge(link, portOf(link, "from", links), portOf(link, "to", links)));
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

/** Where one end of a link meets its node. Links that share a side fan out, so as not to cross. */
function portOf(link, end, links) {
  const node = link[end];
  const other = ({ from, to }) => (from === node ? to : from);
  const onRight = (each) => other(each).depth >= node.depth;
  const isReturn = ({ from, to }) =>
    from.depth > to.depth || (from.depth === to.depth && from.y > to.y);
  const sharing = links
    .filter((each) => (each.from === node || each.to === node) && onRight(each) === onRight(link))
    .sort((a, b) => other(a).y - other(b).y || isReturn(a) - isReturn(b));
  const gap = Math.min(18, (NODE_HEIGHT - 14) / Math.max(sharing.length - 1, 1));
  return {
    x: node.x + (onRight(link) ? node.width : 0),
    y: node.y + gap * (sharing.indexOf(link) - (sharing.length - 1) / 2),
    outward: onRight(link) ? 1 : -1,
    crowd: sharing.length,
  };
}

function drawEdge({ label, weight = 0, tool }, start, end) {
  const base = end.x + 7 * end.outward;
  const sideways = start.outward === end.outward;
  const bend = sideways ? start.x + (start.y < end.y ? 36 : 66) : (start.x + base) / 2;
  const line = svg(
    `g.edge${label ? ".taken" : ""}${tool ? ".tool" : ""}`,
    svg("path.line", {
      d: `M${start.x} ${start.y}C${bend} ${start.y} ${bend} ${end.y} ${base} ${end.y}`,
      style: { "--weight": weight },
    }),
    svg("path.head", { d: `M${end.x} ${end.y}L${base} ${end.y - 4}v8z` }),
  );
  // A label sits away from the more crowded end, and apart from that of the way back.
  const t = sideways ? 0.5 : end.crowd > start.crowd ? 0.2 : 0.55;
  const along = (a, b, c, d) =>
    (1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t ** 3 * d;
  const [x, y] = [along(start.x, bend, bend, base), along(start.y, start.y, end.y, end.y)];
  return { line, label: label && drawLabel(label, x, y) };
}

function drawLabel(label, x, y) {
  const width = Math.max(17, label.length * 6.2 + 9);
  return svg(
    "g.badge",
    svg("rect", { x: x - width / 2, y: y - 8.5, width, height: 17, rx: 8.5 }),
    svg("text", { x, y }, label),
  );
}
