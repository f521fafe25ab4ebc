# Real programs on UDP sockets, each in its own namespace, aggregate through the modelled switch.
# A worker checks every sum, and fails if one is wrong. Put your own in its place.
name: switchml-live
description: Real UDP workers that all-reduce through the modelled SwitchML switch.
backend: hybrid
duration: 2ms
# So slow that Python's own work is a small part of the job's time, even on a busy machine.
time_scale: 50000

topology:
  leaf_spine: {spines: 0, leaves: 1, hosts_per_leaf: 3}

traffic:
  job:
    kind: switchml
    from: all
    size: 128KiB
    payload: 1024
    slots: 32
    command: ["{python}", "{shipped}/switchml_worker.py", --switch, "{switch}",
              --rank, "{rank}", --workers, "{workers}",
              --size, "{size}", --payload, "{payload}", --slots, "{slots}"]

expect:
  - groups.job.completed == 3
  - groups.job.results == 128
