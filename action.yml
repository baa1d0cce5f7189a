name: nightbench
description: Measures a pull request against its merge base, on this runner's GPU.

inputs:
  nightbench:
    description: The command, which must be installed on the runner.
    default: nightbench
  config:
    description: Empty means the checkout's nightbench.toml.
  kernels:
    description: Names, separated by spaces. Empty means all.
  suite:
    description: Empty means every row.
  only:
    description: A glob of the configs' labels.
  label:
    description: Adding this label lets a fork's latest commit run.
    default: nightbench

runs:
  using: composite
  steps:
    - shell: bash
      env:
        GITHUB_TOKEN: ${{ github.token }}
        OURS: ${{ github.event.pull_request.head.repo.full_name == github.repository }}
        ASKED: ${{ github.event.action == 'labeled' && github.event.label.name == inputs.label }}
        # Inputs reach the script as variables, so the shell never reads them as code.
        PROGRAM: ${{ inputs.nightbench }}
        CONFIG: ${{ inputs.config }}
        KERNELS: ${{ inputs.kernels }}
        SUITE: ${{ inputs.suite }}
        ONLY: ${{ inputs.only }}
      run: |
        if [[ -z $GITHUB_BASE_REF ]]; then
          echo "::error::This action is for the events of a pull request."
          exit 2
        elif [[ $OURS != true && $ASKED != true ]]; then
          echo "::error::A fork's commit runs only when a maintainer adds the label to its pull request."
          exit 2
        fi
        export -n OURS ASKED PROGRAM CONFIG KERNELS SUITE ONLY # nightbench would keep their values out of its messages.
        read -ra kernels <<< "$KERNELS"
        exec "$PROGRAM" compare --github "origin/$GITHUB_BASE_REF...HEAD" "${kernels[@]/#/--kernel=}" \
          ${CONFIG:+"--config=$CONFIG"} ${SUITE:+"--suite=$SUITE"} ${ONLY:+"--only=$ONLY"}
