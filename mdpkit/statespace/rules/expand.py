"""Finding the transitions out of a set of states, by passes until one succeeds."""

from typing import Any

from mdpkit.base.arrays import Array
from mdpkit.base.errors import LimitError
from mdpkit.base.limits import Limits
from mdpkit.model.outcomes import Outcomes
from mdpkit.statespace.rules.expansion import Expansion
from mdpkit.statespace.rules.one_pass import Equipment, Pass
from mdpkit.statespace.rules.structure.layouts import TooWide

__all__ = ["Expander", "Expansion"]


class Expander(Equipment):
    """Expands sets of states of one program."""

    def expand(self, keys: Array, limits: Limits, *, outside: Array | None = None) -> Expansion:
        """Return the transitions out of the states with these sorted keys.

        `outside` makes it a problem to lead to those sorted keys. That gives a witness, but is
        slower than looking at the targets afterwards.
        """
        return self._finished_pass(keys, limits, outside=outside).expansion()

    def outcomes(self, keys: Array, limits: Limits) -> tuple[Outcomes, ...]:
        """Return each step's outcomes with their own payoffs, given all the states of a model."""
        return self._finished_pass(keys, limits, keeps_outcomes=True).outcomes()

    def _finished_pass(self, keys: Array, limits: Limits, **options: Any) -> Pass:
        kind = Pass
        if self.program.waits:
            from mdpkit.statespace.rules.timed.event_pass import EventPass

            kind = EventPass
        while True:
            expansion_pass = kind(self, keys, limits, **options)
            try:
                expansion_pass.run()
                return expansion_pass
            except TooWide:
                self.planner.give_up(expansion_pass.steps)
            except LimitError as error:
                raise expansion_pass.budget.blamed(error) from None
