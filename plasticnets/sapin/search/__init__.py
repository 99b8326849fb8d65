"""The search for a better grid, in imagination."""
