"""Making an `MDP` from a program: exploring it, checking what was found, and adding the rest."""

import sys
from dataclasses import replace
from functools import partial

from mdpkit.base.communicator import ALONE, Communicator
from mdpkit.base.errors import LimitError, SpecError
from mdpkit.base.limits import Limits
from mdpkit.base.source import Source
from mdpkit.base.tuning import Tuning
from mdpkit.expressions.distributions.support import Unbounded
from mdpkit.model.build import build
from mdpkit.model.mdp import MDP
from mdpkit.statespace.rules.drafts import checked_draft
from mdpkit.statespace.rules.expand import Expander
from mdpkit.statespace.rules.explore import explore
from mdpkit.statespace.rules.ir import Program
from mdpkit.statespace.rules.over_time import build_over_time, check_time, steps_use_time
from mdpkit.statespace.rules.tails import FIRST_TAIL, Built, with_safe_tails


def assemble(
    program: Program, limits: Limits, source: Source | None, tuning: Tuning, comm: Communicator
) -> MDP:
    """Return the program's model, with unbounded draws cut where their tails do not matter.

    `source` is the spec's text, in which the model's policies locate their mistakes. If `comm`
    is distributed, the result is this rank's share of the model.

    Raises:
        SpecError: If the program is wrong in some state, or a limit is passed.
    """
    check_time(program, limits)
    attempt = partial(build_once, program, limits, source, comm=comm)

    def build_with_tail(tail: float) -> Built:
        try:
            return attempt(tuning, tail)
        except SpecError as error:
            if tail == FIRST_TAIL or isinstance(error, LimitError):
                raise
        # Stages evaluate even those combinations of far tails whose joint probability underflows.
        return attempt(replace(tuning, staged_from=sys.maxsize), tail)

    return with_safe_tails(program, build_with_tail, tuning)


def build_once(
    program: Program,
    limits: Limits,
    source: Source | None,
    tuning: Tuning,
    tail: float,
    comm: Communicator = ALONE,
) -> Built:
    """Return the model in which each unbounded draw loses a tail of this probability."""
    expander = Expander(program, partial(Unbounded.truncated, tail=tail), tuning, comm)
    with comm.together():
        if steps_use_time(program):
            return build_over_time(expander, limits, source)
        exploration = explore(expander, limits)
        mdp = build(checked_draft(expander, exploration, limits, source))
    return Built(mdp, exploration.expansion, [program])
