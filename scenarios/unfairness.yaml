# The unfairness experiment of Zhu et al., "Congestion Control for Large-Scale RDMA Deployments"
# (SIGCOMM 2015), on their 40G testbed. h1 to h3 are far from the receiver h5, and h4 shares its
# switch. PFC pauses ports and not flows, so h4 gets as much as a whole uplink does. Static routes
# pin the paper's worst case, in which all three come down one uplink.
name: unfairness
description: Under PFC alone a local sender takes half of a link, and DCQCN shares it evenly.
backend: sim
duration: 60ms

topology:
  links: [[h1, t1], [h2, t1], [h3, t2], [h4, t4], [h5, t4],
          [t1, l1], [t1, l2], [t2, l1], [t2, l2], [t3, l3], [t3, l4], [t4, l3], [t4, l4],
          [l1, s1], [l1, s2], [l2, s1], [l2, s2], [l3, s1], [l3, s2], [l4, s1], [l4, s2]]
  link: {rate: 40Gbit, mtu: 1500}
  routes: {s1: {h5: l3}, s2: {h5: l3}}

switch:
  pfc: {alpha: 1}             # the paper's beta of 8, over its 8 priorities

traffic:
  remote: {from: h1-h3, to: h5, message: 4MB}
  local: {from: h4, to: h5, message: 4MB}

measure:
  windows: {steady: [40ms, 60ms]}

expect:
  - totals.drops == 0
  - groups.local.windows.steady.goodput_gbps > 17     # half of 37 Gb/s of payload
  - groups.local.windows.steady.goodput_gbps < 20

cases:
  dcqcn:
    switch.ecn: {min: 5KB, max: 200KB, probability: 1%}
    nic.congestion_control: {name: dcqcn, profile: paper}
    traffic: {all: {from: h1-h4, to: h5, message: 4MB}}
    expect:
      - totals.drops == 0
      - groups.all.fairness >= 0.95
      - groups.all.windows.steady.goodput_gbps > 35
  no_flow_control:
    switch.flow_control: none
    duration: 5ms
    measure: {}
    expect:
      - totals.drops > 0
