"""Policy iteration in as many digits as it takes, for a process that floats cannot follow.

If a process can take 1e30 steps, an advantage of 1e-30 a step matters, and a float cannot see it.
Here the numbers are `Decimal`s in arrays of objects, which are a hundred times slower than floats.
So this is the last resort. Start with `answers.py`, which runs `search.py`. What that finds counts
only once `proof.py` has checked it.
"""
