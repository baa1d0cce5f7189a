// Tables. A column has a `title`, a `cell` function and perhaps a `kind`, which is its class.
"use strict";

const PAGE_LENGTH = 100;

// On a phone each line becomes a block, and its cells carry their own titles.
function table(columns, items, head = ({ title, kind }) => el("th", { scope: "col", class: kind }, title)) {
  const cells = (item) =>
    columns.map(({ title, kind, cell }) => el("td", { class: kind, "data-title": title }, cell(item)));
  const body = items.map((item) => el("tr", {}, cells(item)));
  const whole = el("table", {}, el("thead", {}, el("tr", {}, columns.map(head))), el("tbody", {}, body));
  return el("div", { class: "table" }, whole);
}

// Each column also has a `name` and a `key` to sort by. The URL holds `sort`, as NAME or -NAME, and `page`.
function sortableTable(columns, items, options, usualSort) {
  const named = (sort) => columns.find(({ name }) => name === sort?.replace(/^-/, ""));
  const sort = named(options.sort) ? options.sort : usualSort;
  const [sortedBy, descending] = [named(sort), sort.startsWith("-")];
  const head = (column) => {
    const order = column === sortedBy && (descending ? "descending" : "ascending");
    const next = order === "ascending" ? `-${column.name}` : column.name;
    const onclick = () => changeOptions({ sort: next, page: null });
    const button = el("button", { id: `sort-${column.name}`, onclick }, column.title);
    return el("th", { scope: "col", class: column.kind, "aria-sort": order }, button);
  };
  const pages = Math.ceil(items.length / PAGE_LENGTH);
  const page = Math.max(1, Math.min(parseInt(options.page) || 1, pages));
  const shown = sorted(items, sortedBy.key, descending).slice((page - 1) * PAGE_LENGTH, page * PAGE_LENGTH);
  return [table(columns, shown, head), pages > 1 && pager(page, pages, items.length)];
}

function pager(page, pages, count) {
  const turn = (text, to) => {
    const onclick = (event) => {
      event.target.closest(".card").scrollIntoView();
      changeOptions({ page: to });
    };
    return el("button", { id: `page-${text}`, disabled: to < 1 || to > pages, onclick }, text);
  };
  const span = `${(page - 1) * PAGE_LENGTH + 1} to ${Math.min(page * PAGE_LENGTH, count)} of ${count}`;
  return el("div", { class: "controls pager" }, quiet(span), turn("Previous", page - 1), turn("Next", page + 1));
}
