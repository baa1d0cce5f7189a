// The URL's fragment holds the view and all of its options, so whatever is on screen can be shared.
"use strict";

const address = (options) => `#${new URLSearchParams(Object.entries(options).filter(([, value]) => value))}`;
const currentOptions = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const addressWith = (changes) => address({ ...currentOptions(), ...changes });
const changeOptions = (changes) => location.assign(addressWith(changes));

const familyAddress = ({ device, kernel, mode }) => address({ gpu: device.name, kernel, mode });
const rowAddress = ({ device, kernel, config, mode, impl }) =>
  address({ gpu: device.name, kernel, config, mode, impl });
const rowLink = (row) => link(rowAddress(row), quiet(row.kernel), " ", configOf(row));

// One night against the one before it.
const nightAddress = (family, run) =>
  address({ view: "compare", gpu_a: family.device.name, run_b: run.id, family: family.name });

const pageLink = (page, text = "Markdown page") => link(`../${page}`, text);
const pageLinks = (devices) =>
  devices.map((device) => pageLink(device.page, devices.length > 1 ? `${device.name} page` : undefined));
