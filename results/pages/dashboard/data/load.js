// Loads the data files, which are scripts that call `receive`: a page on disk cannot fetch.
"use strict";

const received = new Map();
const loading = new Map();

function receive(path, entries) {
  received.set(path, entries);
}

function loadEntries(path) {
  if (!loading.has(path)) {
    const entries = new Promise((resolve, reject) => {
      const fail = (how) => {
        loading.delete(path); // The next view tries again.
        reject(new Error(`${path} ${how}`));
      };
      const onload = () => (received.has(path) ? resolve(received.get(path)) : fail("is damaged"));
      document.head.append(el("script", { src: path, onload, onerror: () => fail("did not load") }));
    });
    loading.set(path, entries);
  }
  return loading.get(path);
}
