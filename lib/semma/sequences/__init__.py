"""Sequential patterns and rules. Knows nothing of studies, files or notebooks."""
