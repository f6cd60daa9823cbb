"""Policies in files: using one without its model, and fitting one to a model.

    result file --json_rows, flat_rows--> Rows --restoring--> SavedPolicy <--compact--> .npz file
                                            `--fitting--> Policy <--fitting--'

Start at `policy`, which has what a user calls, and `reading`, which chooses a file's reader. Only
`fitting` and `capturing` know models. Nothing else here may import scipy, numba or pydantic, so
that a program can follow a policy where those are not installed.
"""
