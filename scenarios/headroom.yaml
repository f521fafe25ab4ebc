# h1 is 2 km from its switch, so 250 KB is on its way, or is sent, before a pause can stop it. The
# headroom must hold all of that, since the slow port to h2 drains next to nothing meanwhile.
name: headroom
description: A long cable is lossless with automatic headroom, and drops with half of it.
backend: sim
duration: 20ms

topology:
  links: [[h1, s1, {length: 2km}], [h2, s1, {rate: 10Gbit}]]

switch:
  pfc: {headroom: auto}

traffic:
  far: {kind: roce, from: h1, to: h2, size: 2MB}

expect:
  - totals.drops == 0
  - ports["s1:h1"].priorities.3.headroom_required_bytes > 280000
  - ports["s1:h1"].priorities.3.headroom_peak_bytes > 230000

cases:
  half:
    switch.pfc.headroom: 144KB
    allow: [headroom_too_small]
    expect:
      - findings.headroom_too_small == 1
      - ports["s1:h1"].drops_by_cause.headroom > 0
  slow_response:                      # the headroom is right, but h1 obeys pauses 10 us late
    faults: [{kind: pause_delay, at: h1, delay: 10us}]
    allow: [pause_ineffective]
    expect:
      - findings.pause_ineffective == 1
      - findings.headroom_too_small == 0
      - ports["s1:h1"].drops_by_cause.headroom > 0
