"""The sections of the report. Each function computes one, and returns its blocks for a notebook to show."""
