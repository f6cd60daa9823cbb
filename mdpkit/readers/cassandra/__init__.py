"""Cassandra's format for POMDPs, which pomdp-solve and SARSOP read from `.pomdp` files.

`tokens` cuts the text into statements, `preamble` reads the names and the start, and `entries` the
statements `T`, `O` and `R` into the `table`s. Start at `reader`, which makes a model of those.
"""
