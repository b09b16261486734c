// What both pages need: making elements, and asking the server. Text is never taken for markup.

export const byId = (id) => document.getElementById(id);
export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
export const number = (value, digits, unit = "") =>
  value == null ? "–" : value.toFixed(digits) + unit;
export const spoken = (name) => name.replaceAll("_", " ");

export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function made(element, attributes, children) {
  element.append(...children);
  return set(element, attributes);
}

export const html = (tag, attributes = {}, ...children) =>
  made(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  made(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Screen readers speak every change, and a selection is lost by one.
export function write(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

// Gives `parent` one child for each of `items`. They are kept between calls: a new one would
// flicker while its picture loads, and lose the pointer and the focus.
export function each(parent, items, make, update) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  while (parent.children.length < items.length) parent.append(make());
  items.forEach((item, i) => update(parent.children[i], item, i));
}

export const copyOf = (template) => () => byId(template).content.firstElementChild.cloneNode(true);

// Where a path does not fit, its folder gives way to the file's own name.
export function writePath(element, path) {
  const cut = Math.max(path.lastIndexOf("/"), path.lastIndexOf("\\")) + 1;
  element.title = path;
  each(element, [path.slice(0, cut), path.slice(cut)], () => html("span"), write);
}

export class Refusal extends Error {}

async function answer(request) {
  const response = await request;
  if (!response.ok) throw new Refusal(await response.text());
  return response.json();
}

export const get = (name, query = {}) => answer(fetch(`${name}?${new URLSearchParams(query)}`));
export const post = (name, body = {}) =>
  answer(
    fetch(name, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
    }),
  );

// `actions` maps keys to functions. Typing, the browser's shortcuts and buttons keep their keys.
export function onKeys(actions) {
  addEventListener("keydown", (event) => {
    const chord = event.ctrlKey || event.metaKey ? "Control+" : "";
    const action = actions[chord + (event.key.length === 1 ? event.key.toLowerCase() : event.key)];
    const pressesButton =
      [" ", "Enter"].includes(event.key) && event.target.matches("button, summary, a");
    if (!action || event.altKey || pressesButton || event.target.matches("input")) return;
    event.preventDefault();
    action(event);
  });
  // After a click, those keys are the page's again.
  addEventListener("click", (event) => event.detail && event.target.closest("button, a")?.blur());
}
