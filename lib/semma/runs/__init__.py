"""Executing notebooks, the run folder and past runs. Knows no statistics."""
