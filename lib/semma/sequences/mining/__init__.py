"""The depth-first search behind `mine_patterns`, which is in `miner`.

A pattern is a path of tokens. A token is a *symbol* (an event, or a frequent set of simultaneous events) or
the absence of one. `symbols` rewrites a log in them. `traversal` walks the tree of paths, `growth` extends
each node, and `jobs` cuts that walk into short pieces for threads or a cluster. A node's occurrences are held
as lists (`projection`) or, where only the first in each sequence matters, as columns that compare 64
sequences at once (`vertical`, `simd`). A few very long sequences are looked up apart (`outliers`), and
`closure` keeps only the closed or maximal patterns.
"""
