"""Partially observable models, in which a policy sees signals and not the state.

`pomdp` has the model, `signals` what its transitions show, and `controller` its policies.
`unfolded` has the states as a solver sees them, and `blocks` finds which can share a belief.
"""
