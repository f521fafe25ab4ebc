# Which ports may SwitchML's workers use? A port's number is 128 times its pipe plus its place in
# that pipe, and a packet sees only the registers of the pipe that it came in by.
# `testbed check switchml-ports --set case=split` gives each verdict without a run.
name: switchml-ports
description: SwitchML workers on the wrong ports, across pipes, and under the shipped port map.
backend: sim
duration: 1ms

topology:
  leaf_spine: {spines: 0, leaves: 1, hosts_per_leaf: 4}

switch:
  switchml:
    pipes: 2
    parser: open
    ports: {h1: 128, h2: 132, h3: 136, h4: 140}

traffic:
  job: {kind: switchml, from: all, size: 256KiB}

expect: [groups.job.completed == 4, groups.job.wrong_elements == 0]

cases:
  stock-parser:  # It takes all that arrives in the second pipe for recirculated packets.
    switch.switchml.parser: stock
    allow: [switchml_reserved_port, incomplete]
    expect: [findings.switchml_reserved_port == 1, groups.job.passes == 0]
  split:  # Each pipe counts to two, and waits for four.
    switch.switchml.ports: {h1: 0, h2: 4, h3: 128, h4: 132}
    allow: [switchml_cross_pipe, incomplete]
    expect: [findings.switchml_cross_pipe == 1, groups.job.passes > 0, groups.job.results == 0]
  harvest-in-pipe-0:  # Opening the parser is not enough: port 68 reads the first pipe.
    switch.switchml.passes: shipped
    allow: [switchml_wrong_pipe, switchml_wrong_elements]
    expect: [findings.switchml_wrong_pipe == 1, groups.job.wrong_elements == 131072]
  shipped-map:  # HARVEST3 enters by port 448, in pipe 3, for what pipe 2 added.
    switch.switchml: {pipes: 4, passes: shipped}
    traffic.job.payload: 1024
    allow: [switchml_wrong_pipe, switchml_wrong_elements]
    expect: [findings.switchml_wrong_pipe == 1, groups.job.wrong_elements == 32768]
