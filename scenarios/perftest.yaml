# perftest's three verbs over soft-RoCE, each between two hosts of its own. One way, a packet
# crosses two 1 us cables. WRITE and SEND report half a round trip, and READ a whole one.
name: perftest
description: WRITE, READ and SEND over soft-RoCE, for bandwidth and for latency.
backend: kernel
duration: 10ms

topology:
  leaf_spine: {spines: 0, leaves: 1, hosts_per_leaf: 6}

traffic:
  write: {kind: rxe, verb: write, from: h1, to: h2, size: 1MB}
  read: {kind: rxe, verb: read, from: h3, to: h4, size: 1MB}
  send: {kind: rxe, verb: send, from: h5, to: h6, size: 1MB, qps: 2}

expect:
  - groups.write.goodput_gbps > 88
  - groups.read.goodput_gbps > 88
  - groups.send.goodput_gbps > 88

cases:
  latency:
    traffic:
      write: {kind: rxe, test: latency, verb: write, from: h1, to: h2, count: 10}
      read: {kind: rxe, test: latency, verb: read, from: h3, to: h4, count: 10}
      send: {kind: rxe, test: latency, verb: send, from: h5, to: h6, count: 10}
    expect:
      - groups.write.latency_us_p50 > 2
      - groups.write.latency_us_p50 < 3
      - groups.read.latency_us_p50 > 4
      - groups.read.latency_us_p50 < 5
      - groups.send.latency_us_p50 > 2
      - groups.send.latency_us_p50 < 3
