// Pointing at a chart, by mouse, finger or keys: tips, links, and dragging to zoom.
"use strict";

const REACH = 40; // pixels from the pointer to a point
const LEAST_DRAG = 8;

// `drawn` gives the present drawing. `zoom` takes two x values, or none to go back.
function followPointer(area, drawn, zoom) {
  const tip = el("div", { class: "tip", role: "status", hidden: true });
  const ring = el("div", { class: "ring", hidden: true });
  const selection = el("div", { class: "selection", hidden: true });
  area.append(ring, selection, tip);
  let [current, dragStart] = [null, null];

  const pixelOf = (event) => {
    const box = area.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  };

  function nearest([x, y]) {
    const distance = ({ at }) => Math.hypot(at[0] - x, at[1] - y);
    const near = drawn().targets.filter((target) => distance(target) < REACH);
    return sorted(near, distance)[0];
  }

  function pointAt(target) {
    current = target;
    tip.hidden = ring.hidden = !target;
    area.classList.toggle("linked", Boolean(target?.point.href));
    if (!target) return;
    const [x, y] = target.at;
    tip.replaceChildren(
      ...target.point
        .tip()
        .filter(Boolean)
        .map((each) => line(each)),
    );
    const left = Math.max(0, Math.min(x - tip.offsetWidth / 2, area.clientWidth - tip.offsetWidth));
    const top = y > tip.offsetHeight ? y - tip.offsetHeight - 12 : y + 14;
    Object.assign(tip.style, { left: `${left}px`, top: `${top}px` });
    Object.assign(ring.style, { left: `${x}px`, top: `${y}px` });
  }

  const follow = () => current?.point.href && location.assign(current.point.href);

  area.onpointerdown = (event) => {
    if (zoom && event.pointerType === "mouse" && event.button === 0) [dragStart] = pixelOf(event);
  };
  area.onpointermove = (event) => {
    if (event.pointerType === "touch") return;
    const [x] = pixelOf(event);
    selection.hidden = dragStart === null || Math.abs(x - dragStart) < LEAST_DRAG;
    Object.assign(selection.style, { left: `${Math.min(x, dragStart)}px`, width: `${Math.abs(x - dragStart)}px` });
    pointAt(selection.hidden ? nearest(pixelOf(event)) : null);
  };
  area.onpointerleave = (event) => {
    [dragStart, selection.hidden] = [null, true];
    if (event.pointerType !== "touch") pointAt(null);
  };
  // A finger cannot hover, so its first tap shows the tip and its second follows the link.
  area.onclick = (event) => {
    const target = nearest(pixelOf(event));
    if (!selection.hidden) zoom(...sorted([dragStart, pixelOf(event)[0]], Number).map(drawn().xScale.value));
    else if (target === current) follow();
    else pointAt(target);
    [dragStart, selection.hidden] = [null, true];
  };
  area.onblur = () => pointAt(null);
  area.onkeydown = (event) => {
    const targets = sorted(drawn().targets, ({ at }) => at);
    const index = current ? targets.indexOf(current) : targets.length;
    const to = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: targets.length }[event.key];
    if (event.key === "Enter") follow();
    if (event.key === "Escape") pointAt(null);
    if (to === undefined || event.altKey) return;
    event.preventDefault();
    pointAt(targets[Math.max(0, Math.min(to, targets.length - 1))]);
  };
}
