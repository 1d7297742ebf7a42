"""Sweeps: many values of a parameter, for less work than a solve of each."""
