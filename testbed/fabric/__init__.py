"""The fabric as pure data: nodes, ports, routes and the QoS of each port."""
