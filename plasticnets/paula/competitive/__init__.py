"""The default network: maps of neurons that compete."""
