// The frame around the pages: routing, the theme, and noticing new traces.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { icon } from "./icons.js";
import { listenToKeys } from "./keys.js";
import { routes } from "./routes.js";
import { empty } from "./widgets.js";

const POLL_MS = 1000;
const main = document.querySelector("main");
let visit;

async function show() {
  const [path, query] = (location.hash.slice(1) || "/traces").split("?");
  const mine = (visit = { listeners: [] });
  drawTabs(path);
  const page = await build(path, new URLSearchParams(query), mine).catch((error) =>
    empty("This page cannot be shown", error.message),
  );
  if (mine !== visit) return;
  fill(main, page).focus();
  scrollTo(0, 0);
  document.title = `${main.querySelector("h1")?.textContent ?? "Studio"} · batonpass`;
}

async function build(path, query, { listeners }) {
  for (const route of routes) {
    const parts = path.match(`^${route.path}$`)?.slice(1).map(decodeURIComponent);
    if (parts) return route.page({ parts, query, onChange: (call) => listeners.push(call) });
  }
  throw new Error("There is no page at this address.");
}

function drawTabs(current) {
  const tab = ({ path, tab }, index) => {
    const here = current.startsWith(path) && "page";
    return h("a", { href: `#${path}`, "aria-current": here, "data-key": index + 1 }, tab);
  };
  fill(document.querySelector("nav"), routes.filter((route) => route.tab).map(tab));
}

async function watch(seen) {
  const live = document.querySelector("#live");
  try {
    if (!document.hidden) {
      const { revision, dropped, path } = await get("status");
      const text = dropped ? `Live · ${count(dropped, "span")} dropped` : "Live";
      if (live.textContent !== text) live.textContent = text;
      Object.assign(live, { className: "", title: path });
      if (seen && revision !== seen)
        await Promise.allSettled(visit.listeners.map((call) => call()));
      seen = revision;
    }
  } catch (error) {
    Object.assign(live, { className: "off", textContent: "Disconnected", title: error.message });
  }
  setTimeout(watch, POLL_MS, seen);
}

function setUpTheme() {
  const root = document.documentElement;
  root.style.colorScheme = localStorage.getItem("theme") ?? "";
  fill(document.querySelector("#theme"), icon("theme")).addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.style.colorScheme = (root.style.colorScheme || system) === "dark" ? "light" : "dark";
    localStorage.setItem("theme", root.style.colorScheme);
  });
}

fill(document.querySelector("#help"), icon("keyboard"));
setUpTheme();
listenToKeys();
addEventListener("hashchange", show);
watch();
show();
