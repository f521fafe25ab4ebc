# Why RoCE wants a lossless fabric. One cable loses 1% of its packets. Go-back-N answers each loss by
# sending a whole round trip's packets again, and waits for its timeout when the repair is lost too.
# Selective repeat sends only what was lost.
#
#   testbed run loss --set faults.0.rate=0.1% --set 'expect=[]'
name: loss
description: A lossy cable holds back go-back-N, and hardly slows selective repeat.
backend: sim

topology:
  leaf_spine: {spines: 1, leaves: 2, hosts_per_leaf: 1}

traffic:
  long: {from: h1, to: h2, size: 200MB}

faults:
  - {kind: loss, at: "leaf1:spine1", rate: 1%}

expect:
  - ports["leaf1:spine1"].drops_by_cause.loss > 0
  - groups.long.goodput_gbps < 73.5        # 75% of the payload rate

cases:
  selective:
    nic.recovery: selective
    expect:
      - totals.retransmitted_packets == totals.drops
      - groups.long.goodput_gbps > 88.2       # 90%
