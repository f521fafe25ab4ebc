# Real ib_write_bw with the congestion control that soft-RoCE lacks. On the hybrid backend each host
# has a modelled NIC, which answers CE marks with CNPs and paces every queue pair by DCQCN. Pauses
# then happen only in the first burst, while under PFC alone they go on for the whole incast.
#
#   testbed run rxe-dcqcn
#   testbed run rxe-dcqcn --set case=pfc_only
name: rxe-dcqcn
description: An incast of real ib_write_bw behind modelled DCQCN, which needs few pauses.
backend: hybrid
duration: 10ms

topology:
  leaf_spine: {spines: 0, leaves: 1, hosts_per_leaf: 5}

switch:
  buffer: 800KB
  pfc: {priorities: [3], xoff: 100KB}
  ecn: {min: 50KB, max: 200KB, probability: 0.2}

nic:
  congestion_control: dcqcn

traffic:
  incast: {kind: rxe, verb: write, from: h1-h4, to: h5, size: 3MB}

expect:
  - totals.drops == 0
  - totals.retransmitted_packets == 0
  - hosts.h1.rp_cnp_handled > 0
  - totals.pause_frames <= 25

cases:
  pfc_only:
    switch.ecn: null
    nic.congestion_control: none
    expect:
      - totals.drops == 0
      - totals.cnps == 0
      - totals.pause_frames > 125
