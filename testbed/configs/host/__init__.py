"""Linux commands that set up a RoCE NIC."""
