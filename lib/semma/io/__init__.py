"""Reading sources as typed tables, and writing lists."""
