"""Classifying sequences by rules. `classifier` is the interface, and `rule_set` all that scoring needs.

The default method is a `stepwise` choice of `terms` for a `logistic` regression, under `penalties`. It tries
them on `bitmaps` of the log. `voting` is the method of Zhao et al.
"""
