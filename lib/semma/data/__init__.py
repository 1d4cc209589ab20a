"""From the user's files to cases: reading, building, partitioning and profiling."""
