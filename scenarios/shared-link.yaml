# RoCE and TCP share a port, three parts to one, and a ping in the strict class goes past both.
name: shared-link
description: RoCE, iperf3 and ping share a link through weighted and strict classes.
backend: kernel
duration: 400us

topology:
  links: [[h1, s1], [h2, s1], [h3, s1], [s1, s2, {rate: 40Gbit, length: 100m}], [h4, s2]]

switch:
  scheduler: {strict: [6], weights: {3: 3, 0: 1}}

traffic:
  storage: {kind: roce, from: h1, to: h4}
  web: {kind: iperf3, from: h2, to: h4}
  urgent: {kind: ping, from: h3, to: h4, dscp: 48, start: 150us, count: 5}
  ordinary: {kind: ping, from: h3, to: h4, dscp: 26, start: 150us, count: 5}

expect:
  - groups.web.goodput_gbps > 8           # a quarter of 40 Gb/s, less headers and slow start
  - groups.web.goodput_gbps < 10.5
  - groups.storage.goodput_gbps > 28
  - groups.urgent.rtt_us_max < 9          # 5 us of cable, and a frame or two ahead at each hop
  - groups.ordinary.rtt_us_p50 > 20       # behind RoCE's queue
