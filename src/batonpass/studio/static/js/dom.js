// Building elements. A string always becomes a text node, so stored text is never markup.

/** `h("a.chip.ok", {href}, ...children)`. Attributes are optional; `on…` ones are listeners. */
export const h = (spec, ...rest) => build(spec, rest, (tag) => document.createElement(tag));

/** The same for SVG. */
export const svg = (spec, ...rest) =>
  build(spec, rest, (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

/** Replaces the children of `parent`. Lists are flattened; null and false are left out. */
export function fill(parent, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (isPresent(child)) fragment.append(child);
  parent.replaceChildren(fragment);
  return parent;
}

/** Like `fill`, and the row that had the focus keeps it. Rows are told apart by `data-row`. */
export function refill(parent, ...children) {
  const row = parent.contains(document.activeElement) && document.activeElement.dataset.row;
  fill(parent, children);
  if (row) parent.querySelector(`[data-row="${CSS.escape(row)}"]`)?.focus({ preventScroll: true });
}

const isPresent = (value) => value !== null && value !== undefined && value !== false;

function build(spec, rest, create) {
  const [tag, ...classes] = spec.split(".");
  const element = create(tag);
  element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (!isPresent(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name !== "style") element.setAttribute(name, value);
    else for (const entry of Object.entries(value)) element.style.setProperty(...entry);
  }
  return fill(element, rest);
}
