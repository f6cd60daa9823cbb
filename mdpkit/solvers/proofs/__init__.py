"""Bounds on the error of values and policies, whatever made them.

Each proof takes an operator, values and a policy. It recomputes all that it needs from those, and
takes its rounding from `solvers.rounding`. So a slip in a method can cost time, but not truth.

All of them rest on the fact that the Bellman operator `T` is monotone. If `T U <= U`, the optimal
values are at most `U`. If `T_policy L >= L`, the policy's values are at least `L`. At discount 1
this needs every policy to stop or else to lose without limit, which `criteria.total_reward` sees
to. docs/methods.md works through an example of each.

- `residual` has the bounds that cost one backup.
- `proportional` is for totals in which every step loses, or every step gains.
- `margin` has a bound for each state, where those are too wide or do not apply.
- `gth_certificate` is for a chain that takes too long to stop for any residual to tell. With
  choices, `solvers.precise` does the same in decimals.
- `gain` is for the long-run average, and `horizon` for a finite horizon.
- `logit` is for the soft Bellman equation.
- `floor` shows that another policy is as good as a proved one.
"""
