# Flows of the web-search workload arrive at random, at half of every host's link rate. HPCC keeps
# queues nearly empty, so short flows finish sooner than under DCQCN or TIMELY, which must see a queue
# to react. The switch's settings are those of HPCC's ns-3 model at 100G.
name: web-search
description: Poisson arrivals at 50% load under HPCC, DCQCN and TIMELY, with slowdown by size.
backend: sim

topology:
  leaf_spine: {spines: 2, leaves: 4, hosts_per_leaf: 8}
  uplink: {rate: 400Gbit}

switch:
  buffer: 32MB
  pfc: {alpha: 1/8}
  ecn: {min: 400KB, max: 1600KB, probability: 0.2}

nic:
  congestion_control: hpcc

traffic:
  search: {from: all, pattern: poisson, load: 0.5, sizes: web-search, stop: 10ms}

measure:
  size_bins: [100KB, 1MB]

expect:
  - totals.drops == 0
  - groups.search.by_size.0.slowdown_p99 < 8

cases:
  dcqcn:
    nic.congestion_control: dcqcn
    expect: [totals.drops == 0, groups.search.by_size.0.slowdown_p99 > 8]
  timely:
    nic.congestion_control: timely
    expect: [totals.drops == 0, groups.search.by_size.0.slowdown_p99 > 8]
