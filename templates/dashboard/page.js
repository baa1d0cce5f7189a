// Shows the view that the URL's fragment names, and keeps the reader's place.
"use strict";

// A view takes the site and the URL's options, and gives its title and content once its data has loaded.
const VIEWS = new Map([
  ["overview", overviewView],
  ["table", tableView],
  ["compare", compareView],
  ["family", familyView],
  ["row", rowView],
]);

const main = document.querySelector("main");
const places = new Map(); // by address: where the reader was on leaving it
let shown = null; // the name and the title of the view on screen

function viewNamedBy(options) {
  if (VIEWS.has(options.view)) return options.view;
  if (options.kernel) return options.impl ? "row" : "family";
  return options.find || options.show ? "table" : "overview";
}

async function build(name, options) {
  try {
    const site = await loadSite();
    if (!site.devices.length) throw new Error("No run has been stored yet");
    return await VIEWS.get(name)(site, options);
  } catch (error) {
    return { title: "Nothing to show", content: [heading("Nothing to show"), notice(`${error.message}.`)] };
  }
}

function currentPlace() {
  const focused = document.activeElement;
  const href = focused.getAttribute("href");
  const link = href && `[href="${CSS.escape(href)}"]`;
  return { top: scrollY, focus: focused.id ? `#${CSS.escape(focused.id)}` : link };
}

async function showView() {
  const [hash, options] = [location.hash, currentOptions()];
  const name = viewNamedBy(options);
  main.ariaBusy = "true";
  const { title, content } = await build(name, options);
  if (hash !== location.hash) return; // The reader has moved on.

  // Back returns to the old place, a changed option stays in place, and another view starts at its top.
  const sameView = shown?.name === name && shown.title === title;
  const place = (history.state?.visited && places.get(hash)) || (sameView ? currentPlace() : { top: 0 });
  main.replaceChildren(el("div", { id: name }, content));
  const focus = (place.focus && main.querySelector(place.focus)) || (shown && main.querySelector("h1"));
  focus?.focus({ preventScroll: true });
  scrollTo(0, place.top);

  shown = { name, title };
  history.replaceState({ visited: true }, "");
  document.title = `${title} · nightbench`;
  for (const link of document.querySelectorAll("header a")) {
    link.ariaCurrent = link.dataset.view === name ? "page" : null;
  }
  main.ariaBusy = "false";
}

history.scrollRestoration = "manual";
addEventListener("hashchange", (event) => {
  places.set(new URL(event.oldURL).hash, currentPlace());
  showView();
});
showView();
