"""The competitive layer behind dendritic delay lines, for data with a time axis."""
