"""rdma-testbed beside its peers, as ratios within one run. See docs/performance.md."""
