# An 8:1 incast with the settings of HPCC's ns-3 model (alibaba-edu/High-Precision-Congestion-Control),
# to compare with it. There the last flow ends at 2001 us with no pauses; at 1975 us with 14 pauses
# in the small buffer; and at 1332 us with 420 pauses under PFC alone.
name: dcqcn-ns3
description: An 8:1 incast under DCQCN with ns-3's settings, and a dynamic PFC threshold.
backend: sim

topology:
  leaf_spine: {spines: 0, leaves: 1, hosts_per_leaf: 9}
  link: {mtu: 1500}

switch:
  buffer: 32MiB
  pfc: {alpha: 1/8}
  ecn: {min: 400KB, max: 1600KB, probability: 0.2}

nic:
  congestion_control:
    name: dcqcn
    g: 0.00390625             # 1/256
    alpha_period: 1us
    cnp_interval: 0           # ns-3 flags every ACK of a marked packet
    decrease_period: 4us
    increase_period: 300us
    increase_bytes: 0
    fast_recovery_steps: 1
    additive_rate: 20Mbit
    hyper_rate: 200Mbit
    min_rate: 1Gbit

traffic:
  incast: {from: h1-h8, to: h9, size: 2MB}

expect:
  - totals.drops == 0
  - totals.pause_frames == 0
  - groups.incast.fct_us_max > 1601
  - groups.incast.fct_us_max < 2401

cases:
  small_buffer:
    switch.buffer: 4MiB
    expect: [totals.drops == 0, totals.pause_frames > 0, totals.pause_frames < 50]
  pfc_only:
    switch.buffer: 4MiB
    nic.congestion_control: none
    expect: [totals.drops == 0, totals.pause_frames > 300, groups.incast.fct_us_max < 1410]
  no_flow_control:
    switch.buffer: 1MiB
    switch.flow_control: none
    expect: [totals.drops > 0]
