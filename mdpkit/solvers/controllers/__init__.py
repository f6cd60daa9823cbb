"""The exact value of a policy in a POMDP, by an ordinary evaluation.

`chain` makes a Markov reward process of a controller. `blind` tells whether a policy of the
underlying MDP can do without the hidden state. `exact` evaluates either kind.
"""
