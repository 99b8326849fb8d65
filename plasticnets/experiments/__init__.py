"""Comparisons and studies: declarations on one runner."""
