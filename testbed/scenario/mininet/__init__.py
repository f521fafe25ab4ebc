"""`topology.mininet`: a Mininet `Topo`, turned into plain links before anything else sees it."""
