# One ring all-reduce over each way of building an AI fabric, first healthy and then with one of
# leaf1's eight uplinks at a quarter of its rate. The ranks are in random order, so most of the ring
# crosses the spines, and the slowest connection sets the pace for all. docs/ai-fabrics.md reads
# the results. Without a case, it is RoCE over ECMP.
#
#   testbed run ai-fabric --set case=uet_degraded
#   testbed run ai-fabric --set case=scheduled --set traffic.job.pattern=all_to_all --set expect=[]
name: ai-fabric
description: One all-reduce over ECMP, flowlets, spraying, adaptive routing, UET and a scheduled fabric.
backend: sim
duration: 10ms

topology:
  leaf_spine: {spines: 8, leaves: 4, hosts_per_leaf: 8}

traffic:
  job: {kind: roce, pattern: ring_allreduce, from: all, size: 8MB, order: random}

cases:
  ecmp:
  ecmp_degraded:
    overrides: {"leaf1:spine1": {rate: 25Gbit}}
  ecmp_qps:
    traffic.job.qps: 8
  ecmp_qps_degraded:
    traffic.job.qps: 8
    overrides: {"leaf1:spine1": {rate: 25Gbit}}
  flowlet:
    switch: {load_balancing: flowlet, flowlet_gap: 5us}
  flowlet_degraded:
    switch: {load_balancing: flowlet, flowlet_gap: 5us}
    overrides: {"leaf1:spine1": {rate: 25Gbit}}
  spray_go_back_n:
    switch.load_balancing: spray
  spray_go_back_n_degraded:
    switch.load_balancing: spray
    overrides: {"leaf1:spine1": {rate: 25Gbit}}
  spray:
    switch.load_balancing: spray
    nic.recovery: out_of_order
  spray_degraded:
    switch.load_balancing: spray
    nic.recovery: out_of_order
    overrides: {"leaf1:spine1": {rate: 25Gbit}}
  adaptive:
    switch.load_balancing: adaptive
    nic.recovery: out_of_order
  adaptive_degraded:
    switch.load_balancing: adaptive
    nic.recovery: out_of_order
    overrides: {"leaf1:spine1": {rate: 25Gbit}}
  uet:
    traffic.job.kind: uet
    switch: {flow_control: none, trimming: true, ecn: {min: 24KB, max: 96KB, probability: 1}}
  uet_degraded:
    traffic.job.kind: uet
    switch: {flow_control: none, trimming: true, ecn: {min: 24KB, max: 96KB, probability: 1}}
    overrides: {"leaf1:spine1": {rate: 25Gbit}}
  uet_oblivious:
    traffic.job.kind: uet
    switch: {flow_control: none, trimming: true, ecn: {min: 24KB, max: 96KB, probability: 1}}
    traffic.job.entropy: oblivious
  uet_oblivious_degraded:
    traffic.job.kind: uet
    switch: {flow_control: none, trimming: true, ecn: {min: 24KB, max: 96KB, probability: 1}}
    traffic.job.entropy: oblivious
    overrides: {"leaf1:spine1": {rate: 25Gbit}}
  uet_rccc:
    traffic.job.kind: uet
    switch: {flow_control: none, trimming: true, ecn: {min: 24KB, max: 96KB, probability: 1}}
    nic.congestion_control: rccc
  uet_rccc_degraded:
    traffic.job.kind: uet
    switch: {flow_control: none, trimming: true, ecn: {min: 24KB, max: 96KB, probability: 1}}
    nic.congestion_control: rccc
    overrides: {"leaf1:spine1": {rate: 25Gbit}}
  scheduled:
    switch.fabric: scheduled
  scheduled_degraded:
    switch.fabric: scheduled
    overrides: {"leaf1:spine1": {rate: 25Gbit}}
