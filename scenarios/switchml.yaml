# Eight workers add their tensors in the switch. Each sends its tensor once, where a ring sends it
# nearly twice. A 256 B payload takes one pass for each worker and one more to read the result. A
# 1024 B one is folded over the four pipes: four passes for each worker, and seven to read.
name: switchml
description: SwitchML's all-reduce in a pipelined switch, and what slows it down.
backend: sim
duration: 100ms

topology:
  leaf_spine: {spines: 0, leaves: 1, hosts_per_leaf: 8}

traffic:
  job: {kind: switchml, from: all, size: 1MiB, payload: 256, slots: 256}

expect:
  - groups.job.wrong_elements == 0
  - groups.job.results == 4096
  - groups.job.passes == 36864
  - groups.job.elements_per_second > 2.2e9

cases:
  folded:
    traffic.job.payload: 1024
    expect:
      - groups.job.wrong_elements == 0
      - groups.job.results == 1024
      - groups.job.passes == 39936
      - groups.job.elements_per_second > 2.73e9
  ring:  # The same all-reduce by the hosts alone: compare algbw_gbps.
    traffic.job: {kind: roce, pattern: ring_allreduce, from: all, size: 16MiB}
    expect: [groups.job.completed == groups.job.flows, groups.job.algbw_gbps < 56.1]
  floats:
    traffic.job.element: float32
    traffic.job.size: 256KiB
    expect: [groups.job.wrong_elements == 0, groups.job.error_over_bound <= 1]
  small-pool:
    traffic.job.slots: 32
    expect: [findings.switchml_small_pool == 1, groups.job.elements_per_second < 1.1e9]
  slow-recirculation:
    switch.switchml.recirculation.rate: 25Gbit
    expect:
      - findings.switchml_slow_recirculation == 1
      - switches.leaf1.recirculation.68.load > 0.99
      - groups.job.elements_per_second < 1.1e9
  lossy:
    faults: [{kind: loss, at: h1, rate: 1%}, {kind: loss, at: "leaf1:h2", rate: 1%}]
    expect: [groups.job.wrong_elements == 0, groups.job.results_resent > 0, totals.drops > 0]
