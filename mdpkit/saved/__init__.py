"""Policies in files: using one without its model, and fitting one to a model.

A result file becomes `Rows`, by `json_rows` or `flat_rows`, and `restoring` makes a `SavedPolicy`
of those. `compact` reads and writes one as an .npz file. `fitting` makes a model's `Policy` of
either form, and `capturing` goes the other way. `controllers` reads the policy of a POMDP, and
`on_ranks` deals a file out to the ranks of a distributed model.

Start at `policy`, which has what a user calls, and `reading`, which chooses a file's reader. Only
`fitting` and `capturing` know models. Nothing else here may import scipy, numba or pydantic, so
that a program can follow a policy where those are not installed.
"""
