# A fabric without PFC, where ECN and DCQCN alone must keep the buffer from overflowing. Six hosts
# send a backup to h8, and short queries to h8 wait behind it. Marking early shortens that wait but
# can starve the backup, and marking late drops packets. To search between them:
#
#   testbed tune ecn-tuning --out tuned --minimize groups.queries.fct_us_mean --trials 24 \
#       --range switch.ecn.min=10KB..1MB --range switch.ecn.max=100KB..4MB \
#       --range nic.congestion_control.increase_period=20us..500us \
#       --range nic.congestion_control.additive_rate=5Mbit..1Gbit
name: ecn-tuning
description: Queries behind a backup without PFC, to tune ECN and DCQCN for.
backend: sim
duration: 20ms

topology:
  leaf_spine: {spines: 0, leaves: 1, hosts_per_leaf: 8}

switch:
  buffer: 2MB
  flow_control: none
  ecn: {min: 150KB, max: 1500KB, probability: 1}    # Cumulus's defaults for RoCE

nic:
  congestion_control: dcqcn                         # with mlx5's defaults

traffic:
  backup: {from: h1-h6, to: h8, size: 4MB}
  queries: {from: h7-h8, pattern: poisson, load: 0.03, sizes: short-messages, stop: 2ms}

expect:
  - totals.drops == 0
  - groups.backup.goodput_gbps > 50
