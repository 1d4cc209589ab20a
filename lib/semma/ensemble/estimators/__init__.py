"""One module for each kind of base estimator, and their registry."""
