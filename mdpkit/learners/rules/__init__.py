"""The update rules, a family to a file, each beside the `Learner` that builds it.

In the equations, a step takes action `a` in state `s`, earns the reward `r`, and reaches `s'`,
where the next action is `a'`. If the process terminates, what follows is worth 0. If the episode is
only truncated, the estimate for `s'` still stands for what follows.

The equations are mostly written for a table. With features, `V(s) += change` stands for
`weights += change * x`, where `x` and `x'` are the features of `s` and `s'`, or of their pairs.

"Sutton and Barto" is *Reinforcement Learning: An Introduction*, second edition (2018).
"""
