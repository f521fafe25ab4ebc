# A common slip: one port was left trusting PCP. h1's packets carry DSCP 26 and no VLAN tag, so at
# that port they get priority 0, which is lossy. h1 is never paused, and overruns the queue.
name: trust-mismatch
description: One port trusts PCP under DSCP-marked traffic, and drops it.
backend: kernel
duration: 5ms

topology:
  leaf_spine: {spines: 0, leaves: 1, hosts_per_leaf: 4}

switch:
  buffer: 500KB
  pfc: {xoff: 50KB}

nic:
  recovery: selective           # each drop then costs one packet, whatever the queue's depth

overrides:
  "leaf1:h1": {trust: pcp}

traffic:
  incast: {kind: roce, from: h1-h3, to: h4, size: 1500KB, dscp: 26}

# Without this line the findings fail the run, as they should in your own scenarios.
allow: [trust_mismatch, roce_on_lossy_queue]

expect:
  - findings.trust_mismatch == 1
  - ports["leaf1:h4"].priorities.0.drops > 0
  - ports["leaf1:h4"].priorities.3.drops == 0
  - ports["leaf1:h1"].pause_tx == 0

cases:
  tagged:                       # the other cure: h1 tags its frames, so PCP is there to be trusted
    overrides.h1: {trust: pcp}
    allow: []
    expect:
      - totals.drops == 0
      - ports["leaf1:h1"].priorities.3.pause_tx > 0
