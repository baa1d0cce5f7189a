# Copy to .github/workflows/nightbench-pull-request.yaml, and replace OWNER. See docs/adopting.md.
# The runner has the label nightbench, and nightbench in /opt/nightbench.
name: nightbench pull request

on:
  # GitHub takes this file from the default branch, so a pull request cannot change the condition below.
  pull_request_target:
    types: [opened, reopened, synchronize, labeled]

permissions:
  contents: read
  pull-requests: write

jobs:
  compare:
    # A skipped job passes, so one that another label starts must not take the last result's name.
    name: ${{ github.event.action == 'labeled' && github.event.label.name != 'nightbench' && 'not asked' || 'compare' }}
    # A fork's commit runs only as the label is added. Each later push needs it added again.
    if: >-
      github.event.action == 'labeled' && github.event.label.name == 'nightbench' ||
      github.event.action != 'labeled' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux, nightbench]
    timeout-minutes: 60
    concurrency:
      group: nightbench-pull-request-${{ github.event.pull_request.number }}
      cancel-in-progress: true
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.head.sha }} # as it was when the label was added
          fetch-depth: 0 # for the merge base
          persist-credentials: false
          allow-unsafe-pr-checkout: ${{ github.event.label.name == 'nightbench' }}
      - uses: OWNER/nightbench@main # wherever your copy of nightbench is
        with:
          nightbench: /opt/nightbench/.venv/bin/nightbench
