"""Breadth-first search through the states of a model of guarded commands.

States are numbered as they are found, so the queue is simply the states that are not yet expanded.
The search allocates nothing and raises nothing. It returns a status whenever it needs more room or
meets a fault, and `explore` deals with that and calls it again.
"""

import math

from mdpkit.base.jit import allocation_free_kernel
from mdpkit.statespace.commands.enabled import load_state, run_code
from mdpkit.statespace.commands.hashing import hash_known_states, resolve_pending
from mdpkit.statespace.commands.layout import (
    DONE,
    FAILED,
    FAILED_COMMAND,
    N_EXPANDED,
    N_PREDICTED,
    N_ROWS,
    N_STATES,
    PAUSED,
    STOP_CONDITION,
    EncodedModel,
    Scratch,
    SearchState,
)
from mdpkit.statespace.commands.successors import expand


def advance(model: EncodedModel, search: SearchState, scratch: Scratch, max_states: int) -> int:
    """Expand up to `max_states` more states, and return one of the statuses in `layout`.

    `DONE` means that every reachable state is expanded. After `FULL`, `FAILED` or `TOO_MANY`, the
    state at `N_EXPANDED` is unfinished, and the counters include what was listed of it.
    """
    counters = search.counters
    hash_known_states(search, scratch)
    status = DONE
    for state in range(counters[N_EXPANDED], counters[N_EXPANDED] + max_states):
        if state == counters[N_STATES]:
            resolve_pending(search, scratch)  # The queue is empty, unless these targets are new.
            if state == counters[N_STATES]:
                return DONE

        load_state(model, search, state)
        stops = run_code(model, model.stop)
        if math.isnan(stops):
            counters[FAILED_COMMAND] = STOP_CONDITION
            return FAILED
        if not stops:
            status = expand(model, search, scratch, state, count_only=False)
            if status != DONE:
                break
        search.row_ends[state] = counters[N_ROWS]
        counters[N_EXPANDED] = state + 1
    resolve_pending(search, scratch)
    return PAUSED if status == DONE else status


advance_compiled = allocation_free_kernel(advance)


def count_transitions(
    model: EncodedModel, search: SearchState, scratch: Scratch, state: int
) -> int:
    """Count the transitions that a state in the queue will have, without listing them."""
    load_state(model, search, state)
    if run_code(model, model.stop):
        return 0
    expand(model, search, scratch, state, count_only=True)
    return int(search.counters[N_PREDICTED])
