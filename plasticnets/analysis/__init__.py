"""Analyses of recorded activity: arrays in, numbers out."""
