"""The way to neuromorphic hardware: export to NIR, the host's share of the work, and counts of operations."""
