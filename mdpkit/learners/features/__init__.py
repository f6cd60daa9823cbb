"""Features: the numbers that stand for a state when a learner has weights in place of a table.

Start at `of_model`, which gives a matrix with a row for each state, or at `of_space`, which encodes
an environment's observations one at a time. Both take the same four `kinds`, which `notation` reads
from text. `state_axes` or `space_axes` finds the variables, `axes` scales them to the unit cube,
and `tilings` or `series` gives the `basis` there. `layout` joins those steps. `supplied` checks a
function or a matrix of the user's own.
"""
