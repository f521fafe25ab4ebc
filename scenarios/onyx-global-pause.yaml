# The switch and the hosts are set up by their own commands, in onyx-global-pause.txt.
name: onyx-global-pause
description: Onyx and ethtool commands for global pause, lossless under incast.
backend: sim
duration: 50ms

topology:
  leaf_spine: {spines: 0, leaves: 1, hosts_per_leaf: 8}
  link: {length: 5m}

switch:
  config: onyx-global-pause.txt
nic:
  config: onyx-global-pause.txt

traffic:
  incast: {kind: roce, from: h1-h7, to: h8, size: 3MB}

expect:
  - totals.drops == 0
  - totals.pause_frames > 0
  - groups.incast.completed == 7

# Each case leaves out one line. Without `allow`, its findings would fail the run.
cases:
  no_send:
    switch.config.without: flowcontrol send
    allow: [roce_on_lossy_queue]
    expect: ["totals.drops > 0"]
