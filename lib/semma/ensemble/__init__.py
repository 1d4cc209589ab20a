"""A pool of models and ways to combine them. Knows nothing of studies, files or notebooks."""
