# h3 takes data in at only 10 Gb/s, as a host does whose PCIe link or NIC cache is the bottleneck. Its
# NIC pauses the leaf, and the pauses spread to the uplink that a bystander shares. No link is full.
name: slow-receiver
description: A slow host's pauses are traced to it, and a bystander's loss is measured.
backend: sim
duration: 5ms

topology:
  leaf_spine: {spines: 1, leaves: 2, hosts_per_leaf: 2}

traffic:
  slow: {kind: roce, from: h1, to: h3, rate: 40Gbit}
  bystander: {kind: roce, from: h2, to: h4, rate: 40Gbit}

faults:
  - {kind: slow_receiver, at: h3, rate: 10Gbit}

expect:
  - findings.slow_receiver == 1
  - findings.head_of_line_blocking == 1
  - findings.pause_storm == 0
  - totals.drops == 0
  - groups.slow.goodput_gbps < 10
  - groups.bystander.goodput_gbps < 15

cases:
  own_priority:                       # a cure: the bystander gets a lossless priority of its own
    switch.pfc.priorities: [3, 4]
    traffic.bystander.dscp: 34
    expect:
      - findings.slow_receiver == 1
      - findings.head_of_line_blocking == 0
      - groups.bystander.goodput_gbps > 38
  no_flow_control:                    # the slow host drops, and nobody else notices
    switch.flow_control: none
    expect:
      - ports["h3:leaf2"].drops > 0
      - groups.bystander.goodput_gbps > 38
