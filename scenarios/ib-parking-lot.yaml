# h2 and h3, on the first switch, then h6 and h7, on the second, join in turn to send to h5. A switch
# serves its input ports in turn, so the two remote senders share what each local one gets. The
# victim, h1 to h4, shares only the trunk with them. After Gran et al., IPDPS 2010.
#
#   testbed run ib-parking-lot
#   testbed run ib-parking-lot --set case=ibcc
name: ib-parking-lot
description: Senders near an InfiniBand hot spot get twice what remote ones do, and a victim suffers.
backend: sim
duration: 50ms

topology:
  links: [[h1, s1], [h2, s1], [h3, s1], [s1, s2], [h4, s2], [h5, s2], [h6, s2], [h7, s2]]
  link: {rate: DDR, delay: 50ns, mtu: 2048}
  uplink: {rate: QDR}

switch:
  flow_control: credit
  credit: {buffer: 66KiB, interval: 4.096us}

traffic:
  victim: {kind: ib, from: h1, to: h4}
  remote1: {kind: ib, from: h2, to: h5, start: 2ms}
  remote2: {kind: ib, from: h3, to: h5, start: 10ms}
  local1: {kind: ib, from: h6, to: h5, start: 20ms}
  local2: {kind: ib, from: h7, to: h5, start: 30ms}

measure:
  windows: {one: [5ms, 10ms], two: [15ms, 20ms], three: [25ms, 30ms], four: [40ms, 50ms]}

expect:
  - totals.drops == 0
  - groups.victim.windows.one.goodput_gbps > 15.5
  - groups.victim.windows.four.goodput_gbps < 2.7
  - groups.remote1.windows.four.goodput_gbps < 2.7
  - groups.local1.windows.four.goodput_gbps > 5.2

cases:
  none: {}
  ibcc:                               # the victim recovers, and all four get the same
    nic.congestion_control: ibcc
    expect:
      - totals.drops == 0
      - groups.victim.windows.four.goodput_gbps > 15
      - groups.remote1.windows.four.goodput_gbps > 3.4
      - groups.local1.windows.four.goodput_gbps < 4.4
  rrcc:                               # the victim recovers, but the four do not get the same
    nic.congestion_control: rrcc
    expect:
      - totals.drops == 0
      - groups.victim.windows.four.goodput_gbps > 15
