"""Reinforcement learning: methods that see only samples and the legal actions.

`learn` looks a `Learner` up in the `registry`. The learner builds its update rule, one of those in
`rules`, from shared `parts`. `training` then runs the rule on a `task`, which is a model or a
Gymnasium environment, and scores it as it goes. A rule's `estimates` are over a `representation`,
which is a table or the user's `features`.
"""
