// The shell commands that measure a row again, each with a button that copies it.
"use strict";

const quoted = (word) => (/^\w[\w@%+=:,./-]*$|^--[a-z]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const command = (...words) => ["nightbench", ...words.flat(Infinity)].map((word) => quoted(`${word}`)).join(" ");

// `--only` takes a glob, in which a bracket makes a special character plain.
const selectionOf = (row) => ["--kernel", row.kernel, "--only", row.config.replace(/[*?[]/g, "[$&]")];

function settingsOf({ method: { timer, cache, regime }, warmup, repeat }) {
  return Object.entries({ timer, cache, regime, warmup, repeat }).filter(([, value]) => value);
}

// As [purpose, command].
function commandsFor(row, details) {
  const pins = pinsOf(row.run);
  const settings = details.method.timer === "self-timed" ? [] : settingsOf(details);
  const caveat = pins.some((pin) => pin.dirty) ? ", without the uncommitted changes that were measured" : "";
  const flags = settings.map(([name, value]) => [`--${name}`, value]);
  const pinFlags = pins.map((pin) => ["--pin", `${pin.name}=${pin.sha}`]);
  const losses = row.findings.filter(({ state }) => ["regressed", "wrong"].includes(state));
  const commands = [
    ...losses.flatMap((finding) => searchesFor(row, finding, details)),
    ["This row in your working tree", command("bench", selectionOf(row), flags)],
    pins.length && [
      `The kernel at the same commits${caveat}, as a trial`,
      command("run", pinFlags, "--kernel", row.kernel),
    ],
  ];
  // Two metrics that one commit moved give the same commands.
  return grouped(commands.filter(Boolean), ([, text]) => text).map(([first]) => first);
}

function searchesFor(row, finding, details) {
  const canExplain = finding.state === "regressed" && details.method.timer !== "self-timed";
  return finding.steps.flatMap((step) =>
    (step.commits ?? []).flatMap(({ name, from, sha }) => {
      const ends = [from, sha, "--repo", name, selectionOf(row)];
      return [
        [`Compare ${name} before and after ${day(step.at)}`, command("compare", ends)],
        !step.firstBad && ["Find the commit", command("bisect", ends)],
        canExplain && [
          "See what differs in its launches and code",
          command("explain", ends, "--mode", row.mode, "--impl", row.impl),
        ],
      ];
    }),
  );
}

function commandList(row, details) {
  if (details.method.timer === "imported") {
    return line(`This result was imported from ${row.run.importedFrom ?? "a file"}, so no command repeats it.`);
  }
  return commandsFor(row, details).map(([purpose, text]) => {
    const code = el("pre", {}, text);
    const button = el("button", { "aria-live": "polite", onclick: () => copy(code, button) }, "Copy");
    return el("div", { class: "command" }, hint(purpose), code, button);
  });
}

async function copy(code, button) {
  for (const other of document.querySelectorAll(".command button")) other.textContent = "Copy";
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected"; // A page served over plain HTTP has no clipboard.
  }
}
