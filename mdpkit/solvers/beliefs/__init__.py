"""Solving a POMDP, by a search among its beliefs that closes in on the value from both sides.

From the top down:

- `solve` runs the `search` until `proof` shows the tolerance, and `extraction` makes the `result`.
- `search` makes rounds of `dives`, and then has `plans` and `newton` take both bounds further.
- `lower`, `upper` and `prediction` are the kernels' parts, and `running` calls the kernels.
- `dynamics` lays the model out for them, and `store` holds what they find.
"""
