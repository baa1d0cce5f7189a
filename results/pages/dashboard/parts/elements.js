// Builds elements. Stored text enters the page only through `el` and `svg`, as text nodes.
"use strict";

function filledIn(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const el = (name, attributes, ...children) => filledIn(document.createElement(name), attributes, children);
const svg = (name, attributes, ...children) =>
  filledIn(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);

const link = (href, ...children) => el("a", { href }, children);
const line = (...children) => el("p", {}, children);
const bold = (...children) => el("b", {}, children);
const quiet = (...children) => el("span", { class: "quiet" }, children);
const hint = (...children) => el("p", { class: "hint" }, children);
const notice = (...children) => el("p", { class: "notice", role: "status" }, children);
const folded = (summary, ...content) => el("details", {}, el("summary", {}, summary), content);
const controls = (...children) => el("div", { class: "controls" }, children);
const card = (id, title, ...content) => el("section", { id, class: "card" }, title && el("h2", {}, title), content);

// The top of a view, with links to its markdown pages and the like.
function heading(title, links = [], above = null) {
  const h1 = el("h1", { tabindex: -1 }, title);
  return el("div", { class: "heading" }, el("div", {}, above && hint(above), h1), line(joined(links, " · ")));
}

// A menu for one option of the URL. `choices` are [value, text]; `others` are options that a choice resets.
function menu(label, option, choices, chosen, others = {}) {
  const onchange = (event) => changeOptions({ ...others, [option]: event.target.value });
  const items = choices.map(([value, text]) => el("option", { value, selected: value === (chosen ?? "") }, text));
  return el("label", {}, label, " ", el("select", { id: `choose-${option}`, onchange }, items));
}

const titledChoices = (items) => items.map(({ name, title }) => [name, title]);
const plainChoices = (names) => distinct(names).map((name) => [name, name]);
const choicesOrAll = (names) => [["", "All"], ...plainChoices(names)];

// A menu as a row of links, for a few choices.
function tabs(label, option, choices, chosen) {
  const tab = ([value, text]) =>
    el(
      "a",
      { id: `${option}-${value}`, href: addressWith({ [option]: value }), "aria-current": value === chosen },
      text,
    );
  return el("div", { class: "tabs", role: "group", "aria-label": label }, choices.map(tab));
}
