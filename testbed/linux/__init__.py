"""A fabric made of namespaces, veth links and tc."""
