# Deployed by register.py, which fills in the variables from nightbench.toml.

# Every host has nightbench installed. Without this, workers would look for the deployer's folder.
pull: []

deployments:
  - name: nightly
    description: The scheduled run on one host. Its schedule is off if the config has a fleet.
    entrypoint: nightbench.flows.nightly.nightly
    work_pool: &first_host
      name: nightbench
      work_queue_name: "{{ $FIRST_QUEUE }}"
    schedules:
      - &schedule
        slug: nightly
        cron: "{{ $CRON }}"
        day_or: "{{ $DAY_OR }}"
        timezone: "{{ $TIMEZONE }}"
        parameters:
          suite: "{{ $SUITE }}"
        active: "{{ $NIGHTLY_IS_SCHEDULED }}"

  - name: manual
    description: A run by hand on one host. With pins it is a trial, unless publish is set.
    entrypoint: nightbench.flows.nightly.nightly
    work_pool: *first_host

  - name: fleet
    description: A run on every host of the fleet, scheduled or by hand.
    entrypoint: nightbench.flows.fleet.fleet
    work_pool:
      name: nightbench
      work_queue_name: fleet # On a host's queue it would wait for a shard that waits for it.
    schedules:
      - <<: *schedule
        active: "{{ $FLEET_IS_SCHEDULED }}"

  - name: shard
    description: One host's share of a fleet's run. Only the fleet flow starts it.
    entrypoint: nightbench.flows.fleet.shard
    work_pool: *first_host
