// The addresses of pages.

export const traceLink = (id) => `#/traces/${encodeURIComponent(id)}`;
export const callLink = (id, index) => `${traceLink(id)}/calls/${index + 1}`;
export const conversationLink = (key) => `#/conversations/${encodeURIComponent(key)}`;
