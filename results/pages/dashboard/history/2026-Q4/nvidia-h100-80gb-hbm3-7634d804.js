receive("history/2026-Q4/nvidia-h100-80gb-hbm3-7634d804.js", [
{"id":"20261226T090922Z-810c54","at":"2026-12-26T09:09:22Z","sources":[{"name":"nightbench","sha":"a1e5b0b34fe6cacaa4b6ecf8070d0ab5abc74aec","subject":"Record the commit in a peer's wheel version"}]},
]);
