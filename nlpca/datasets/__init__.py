"""Simulated data, and downloads of observed data."""
