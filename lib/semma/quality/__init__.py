"""Checks on data: leakage, drift, and the completeness of extracts."""
