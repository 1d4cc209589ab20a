"""Statistics that all parts share: privacy thresholds, levels, groups and intervals."""
