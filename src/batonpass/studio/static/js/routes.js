// The pages. One with a `tab` is listed at the top.
//
// A page is `async ({parts, query, onChange}) => element`. `parts` are the groups of its pattern,
// `query` is a URLSearchParams, and `onChange(callback)` asks to hear when traces arrive.

import { callPage } from "./pages/call.js";
import { conversationPage, conversationsPage } from "./pages/conversations.js";
import { evalPage, evalsPage } from "./pages/evals.js";
import { overviewPage } from "./pages/overview.js";
import { runPage } from "./pages/run.js";
import { tracesPage } from "./pages/traces.js";

export const routes = [
  { path: "/traces", page: tracesPage, tab: "Traces" },
  { path: "/traces/([^/]+)", page: runPage },
  { path: "/traces/([^/]+)/calls/(\\d+)", page: callPage },
  { path: "/conversations", page: conversationsPage, tab: "Conversations" },
  { path: "/conversations/([^/]+)", page: conversationPage },
  { path: "/overview", page: overviewPage, tab: "Overview" },
  { path: "/evals", page: evalsPage, tab: "Evals" },
  { path: "/evals/([^/]+)", page: evalPage },
];
