# h1 sends to h3, and h2 to h5, over one link between two InfiniBand switches. For 1 ms, seven hosts
# on the second switch also send to h5. h2's packets then hold the shared link's credits, and h1,
# whose own receiver is idle, is the victim. The set-up is that of RR CC's authors.
#
#   testbed run ib-spreading
#   testbed run ib-spreading --set case=rrcc
name: ib-spreading
description: InfiniBand's credits spread one port's congestion to a flow that does not use it.
backend: sim
duration: 6ms

topology:
  links: [[h1, s1], [h2, s1], [s1, s2], [h3, s2], [h4, s2], [h5, s2], [h6, s2], [h7, s2],
          [h8, s2], [h9, s2], [h10, s2], [h11, s2]]
  link: {rate: QDR, delay: 50ns, mtu: 2048}

switch:
  flow_control: credit
  credit: {buffer: 66KiB, interval: 4.096us}    # 32 packets

traffic:
  victim: {kind: ib, from: h1, to: h3}
  contributor: {kind: ib, from: h2, to: h5}
  burst: {kind: ib, from: [h4, h6-h11], to: h5, start: 2ms, stop: 3ms}

measure:
  windows: {before: [1ms, 2ms], burst: [2.5ms, 3ms], after: [5ms, 6ms]}

expect:
  - totals.drops == 0
  - groups.victim.windows.before.goodput_gbps > 15
  - groups.victim.windows.burst.goodput_gbps < 4.2        # as slow as h2, which gets an eighth
  - ports["s1:s2"].PortXmitWait > 0
  - findings.head_of_line_blocking == 1

cases:
  none: {}
  ibcc:                               # it marks the victim too, and is slow to let h2 back
    nic.congestion_control: ibcc
    expect:
      - totals.drops == 0
      - groups.victim.windows.burst.goodput_gbps < 12
      - groups.contributor.windows.after.goodput_gbps < 12
  rrcc:
    nic.congestion_control: rrcc
    expect:
      - totals.drops == 0
      - groups.victim.windows.burst.goodput_gbps > 24
      - groups.contributor.windows.after.goodput_gbps > 14
      - findings.head_of_line_blocking == 0
