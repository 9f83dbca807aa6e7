// Line icons on a 16 by 16 grid.

import { svg } from "./dom.js";

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  agent: `${circle(8, 5.25, 2.75)}M2.75 13.5c.6-2.2 2.6-3.25 5.25-3.25s4.65 1.05 5.25 3.25`,
  arrow: "M3 8h10M9 4l4 4-4 4",
  custom: circle(8, 8, 3),
  download: "M8 2.5v8M4.5 7L8 10.5 11.5 7M3 13.5h10",
  function: "M5 4.5L1.5 8 5 11.5M11 4.5L14.5 8 11 11.5M9 3L7 13",
  guardrail: "M8 1.75l5 2v4c0 3-2 5.25-5 6.5-3-1.25-5-3.5-5-6.5v-4z",
  handoff: "M2.5 12.5V10a4 4 0 0 1 4-4h7M10 2.5L13.5 6 10 9.5",
  keyboard: "M1.5 4h13v8h-13zM5 9.5h6M4.5 6.5h.01M7 6.5h.01M9.25 6.5h.01M11.5 6.5h.01",
  left: "M10 3.5L5.5 8l4.5 4.5",
  model:
    "M8 1.75c.5 3.75 2.5 5.75 6.25 6.25-3.75.5-5.75 2.5-6.25 6.25C7.5 10.5 5.5 8.5 1.75 8 5.5 7.5 7.5 5.5 8 1.75z",
  right: "M6 3.5L10.5 8 6 12.5",
  search: `${circle(7, 7, 4.5)}M10.5 10.5L14 14`,
  task: "M4.5 2.75v10.5L13 8z",
  theme: "M13.5 9.5A6 6 0 0 1 6.5 2.5a6 6 0 1 0 7 7z",
  turn: "M13 8a5 5 0 1 1-1.75-3.8M12 1.5v3.25H8.75",
};

export const icon = (name) =>
  svg(
    "svg.icon",
    { viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: Object.hasOwn(PATHS, name) ? PATHS[name] : PATHS.custom }),
  );
