"""Sampling episodes from a model.

`simulator` draws transitions, `behaviour` chooses actions, and `episodes` is the loop that joins
the two. `simulate` and the learners both run that loop. `timed_simulator` adds a clock, for a model
in continuous time. `hidden` has all this for a partially observable model.

What the loop touches is written as named tuples of numbers and arrays, so that the same code runs
compiled by numba and as plain Python. A tuple cannot change, so a number that does is kept in an
array of one item.
"""
