# Copy to .github/workflows/nightbench.yaml in a private repo: a public one's pull requests could use the runner.
# The runner has the label nightbench, nightbench in /opt/nightbench, and its own SSH key for the repos in the config.
name: nightbench

on:
  schedule:
    - cron: "0 2 * * *" # UTC. Put the same under [schedule], so that the page can tell a missed night.
  workflow_dispatch:
    inputs:
      pins:
        description: REPO=REF, separated by spaces. A run with pins is a trial.
        type: string
      kernels:
        description: Names, separated by spaces. Empty means all.
        type: string
      suite:
        description: Empty means every row.
        type: string

permissions: {}

# GitHub keeps one pending run in a group, and cancels it for the next. So only nights share a group.
concurrency:
  group: nightbench-${{ github.event_name == 'schedule' && 'nightly' || github.run_id }}

jobs:
  measure:
    runs-on: [self-hosted, linux, nightbench]
    timeout-minutes: 240
    steps:
      - name: Measure and publish
        shell: bash
        env:
          NIGHTBENCH_CONFIG: /var/lib/nightbench/nightbench.toml
          NIGHTBENCH_NOTIFY: ${{ secrets.NIGHTBENCH_NOTIFY }}
          # Inputs reach the script as variables, so the shell never reads them as code.
          PINS: ${{ inputs.pins }}
          KERNELS: ${{ inputs.kernels }}
          SUITE: ${{ inputs.suite }}
        run: |
          export -n PINS KERNELS SUITE # nightbench would keep their values out of its messages.
          read -ra pins <<< "$PINS"
          read -ra kernels <<< "$KERNELS"
          exec /opt/nightbench/.venv/bin/nightbench run \
            "${pins[@]/#/--pin=}" "${kernels[@]/#/--kernel=}" ${SUITE:+"--suite=$SUITE"}
