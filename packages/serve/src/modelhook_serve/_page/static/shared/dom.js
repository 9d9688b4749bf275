// Builds elements. A string is always added as text: nothing on this page is parsed as HTML.

export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, children);
}

/** Replaces the children. Lists are flattened, and null, false and "" are left out. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

/** Makes `nodes` the children, and leaves in place those that are there, with their focus and selection. */
export function arrange(element, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...element.childNodes]) if (!wanted.has(child)) child.remove();
  let next = element.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else element.insertBefore(node, next);
  }
}

export const button = (label, onclick, kind) => h("button", { type: "button", class: kind, onclick }, label);
export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);
export const badge = (label, tone = "") => h("span", { class: `badge ${tone}` }, label);
export const note = (...content) => h("p", { class: "note" }, content);
export const empty = (title, ...content) => h("div", { class: "empty" }, h("h2", {}, title), content);
export const labelled = (label, ...content) => h("div", { class: "labelled" }, h("h4", {}, label), content);
export const working = () => h("div", { class: "working", role: "img", "aria-label": "Working" });

export function tableRow(tag, cells) {
  const inside = cells.map((cell) => h(tag, {}, cell));
  return h("tr", {}, inside);
}

export function problem(error, retry) {
  return h(
    "div",
    { class: "problem", role: "alert" },
    h("p", {}, error.message),
    retry && button("Try again", retry),
  );
}

/** A section that opens on request. `content` is called only then. */
export function fold(summary, content, { open = false, ...attributes } = {}) {
  const body = h("div", { class: "unfolded" }, open && content());
  const ontoggle = () => body.hasChildNodes() || fill(body, content());
  return h("details", { ...attributes, open, ontoggle }, h("summary", {}, summary), body);
}

/** A link to another site, or only its label if the address is of any other kind. */
export function link(address, ...label) {
  if (!/^(https?:\/\/|mailto:)/i.test(address) || !URL.canParse(address)) return h("span", {}, label);
  const { href } = new URL(address);
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label);
}

export function modelChoice(label, models, chosen) {
  const options = models.map(({ name }) => h("option", { value: name, selected: name === chosen }, name));
  return h("select", { "aria-label": label }, options);
}

/** Tells a screen reader. */
export function announce(text) {
  document.getElementById("announcer").textContent = text;
}
