# Short and long messages arrive at random on an InfiniBand fat tree, each for a random host. Compare
# the latency of each kind, and the links' utilisation while they arrive, under the three cases.
#
#   testbed run ib-mixed --set case=rrcc
#   testbed run ib-mixed --set topology.fat_tree.k=8
name: ib-mixed
description: Latency and utilisation of short and long messages on an InfiniBand fat tree.
backend: sim
duration: 100ms

topology:
  fat_tree: {k: 4}
  link: {rate: QDR, delay: 50ns, mtu: 2048}

switch:
  flow_control: credit
  credit: {buffer: 66KiB}

traffic:
  short: {kind: ib, from: all, pattern: poisson, sizes: short-messages, load: 0.05, stop: 10ms}
  long: {kind: ib, from: all, pattern: poisson, sizes: long-messages, load: 0.55, stop: 10ms}

measure:
  windows: {loaded: [2ms, 10ms]}

expect:
  - totals.drops == 0
  - groups.short.completed == groups.short.flows
  - groups.long.completed == groups.long.flows
  - groups.short.latency_us_p99 < groups.long.latency_us_mean

cases:
  none: {}
  ibcc: {nic.congestion_control: ibcc}
  rrcc: {nic.congestion_control: rrcc}
