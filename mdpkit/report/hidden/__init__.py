"""The results for a POMDP as tables, JSON and rows.

`solution` is for `solve`, with `controller` for its policy. `evaluation` is for one policy, and
`comparison` for several. `steps` is the log of a simulation.
"""
