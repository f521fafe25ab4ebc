# A broken NIC pauses its switch port from 1 ms to 3 ms and takes nothing in, as in Guo et al.
# (SIGCOMM 2016). Traffic for it backs up through the spine, and stops a bystander that never goes
# near it. Real watchdogs wait some hundreds of milliseconds: the times here keep the run short.
name: pause-storm
description: One host's pause storm stalls a bystander, unless the watchdog cuts it off.
backend: sim
duration: 5ms

topology:
  leaf_spine: {spines: 1, leaves: 2, hosts_per_leaf: 2}

traffic:
  doomed: {kind: roce, from: h1, to: h3, rate: 40Gbit}
  bystander: {kind: roce, from: h2, to: h4, rate: 40Gbit}

faults:
  - {kind: pause_storm, at: h3, start: 1ms, stop: 3ms, priority: 3}

measure:
  windows: {storm: [1.5ms, 3ms], after: [4ms, 5ms]}

expect:
  - findings.pause_storm == 1
  - findings.head_of_line_blocking == 1
  - findings.pfc_deadlock == 0
  - totals.drops == 0
  - groups.bystander.windows.storm.goodput_gbps == 0
  - groups.bystander.windows.after.goodput_gbps > 35

cases:
  watchdog:                           # trips 200 us into the storm, and restores 400 us after it
    switch.watchdog: {detect: 200us, restore: 400us}
    expect:
      - findings.pause_storm == 1
      - findings.watchdog_tripped == 1
      - ports["leaf2:h3"].watchdog_trips == 1
      - ports["leaf2:h3"].watchdog_restores == 1
      - ports["leaf2:h3"].paused_us == 200
      - ports["leaf2:h3"].drops_by_cause.watchdog == totals.drops
      - totals.drops > 0
      - groups.bystander.windows.storm.goodput_gbps > 35
  healthy:
    faults: []
    expect:
      - findings.pause_storm == 0
      - totals.pause_frames == 0
      - groups.bystander.windows.storm.goodput_gbps > 35
