# Two kinds of congestion, one after the other, each with a victim that shares only its uplink with a
# contributor. First four hosts send to h17, so the root is the port to that endpoint. Then four send
# to four hosts of leaf5. No receiver is overloaded, and the root is in the network.
#
#   testbed run ib-hot-spots
#   testbed run ib-hot-spots --set case=ibcc
name: ib-hot-spots
description: Endpoint and in-network congestion on InfiniBand, and the root of each tree.
backend: sim
duration: 12ms

topology:
  leaf_spine: {spines: 1, leaves: 5, hosts_per_leaf: 4}
  link: {rate: QDR, delay: 50ns, mtu: 2048}

switch:
  flow_control: credit
  credit: {buffer: 66KiB}

traffic:
  endpoint: {kind: ib, from: [h1, h18-h20], to: h17, stop: 5ms}
  endpoint_victim: {kind: ib, from: h2, to: h6, stop: 5ms}
  network: {kind: ib, from: [h3, h5, h9, h13], to: h17-h20, pattern: pairs, start: 6ms}
  network_victim: {kind: ib, from: h4, to: h7, start: 6ms}

measure:
  windows: {endpoint: [3ms, 5ms], network: [10ms, 12ms]}

expect:
  - totals.drops == 0
  - groups.endpoint_victim.windows.endpoint.goodput_gbps < 8.5    # of the 24 that h1 leaves
  - groups.network_victim.windows.network.goodput_gbps < 8.5

cases:
  none: {}
  ibcc:
    nic.congestion_control: ibcc
    expect:
      - totals.drops == 0
      - groups.endpoint_victim.windows.endpoint.goodput_gbps > 16
      - groups.network_victim.windows.network.goodput_gbps > 16
  rrcc:
    nic.congestion_control: rrcc
    expect:
      - totals.drops == 0
      - groups.endpoint_victim.windows.endpoint.goodput_gbps > 20
      - groups.network_victim.windows.network.goodput_gbps > 20
