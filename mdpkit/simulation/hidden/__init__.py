"""Following a policy in a POMDP: `simulate`, `evaluate` and the Gymnasium environment.

`policies` has the forms in which a policy is given. `agents` follow one in many episodes at once,
some by way of `beliefs`. `draws` samples the model, and `episodes` is the loop that joins the two.
All of it is numpy, with a row for each episode, and none of it is compiled.
"""
