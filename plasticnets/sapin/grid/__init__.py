"""The policy: cells, their wave and the two published rules."""
