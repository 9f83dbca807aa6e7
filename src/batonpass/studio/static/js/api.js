// Talking to the server.

/** A query string without the parameters that are empty. */
export function queryString(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** The JSON at `api/<path>`. Throws an error whose message can be shown. */
export async function get(path, parameters = {}) {
  const response = await fetch(`api/${path}${queryString(parameters)}`).catch(() => {
    throw new Error("The studio has stopped. Start it again with: batonpass studio");
  });
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type") === "application/json";
  throw new Error(isJson ? (await response.json()).error : await response.text());
}
