"""The pause agent, which gives Linux the 802.3x and PFC that it lacks."""
