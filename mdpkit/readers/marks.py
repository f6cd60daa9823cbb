"""Making a POMDP of an MDP whose outcomes are marked with what they show.

A *mark* is a number that rides along with each outcome as a measure does, under a name that begins
with `MARK`. So a reader compiles an ordinary MDP, and then says what its marks mean.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mdpkit.base.clock import checkpoint
from mdpkit.model.hidden.controller import Observation
from mdpkit.model.hidden.pomdp import POMDP, build_pomdp
from mdpkit.model.hidden.signals import Signals
from mdpkit.model.joint_outcomes import joined
from mdpkit.model.mdp import MDP
from mdpkit.model.outcomes import Outcomes
from mdpkit.model.time_varying import KEPT_BYTES, TimeVaryingMDP

MARK = "#observed "
"""No measure's name can begin so."""
_BYTES_PER_ENTRY = 16

Decoder = Callable[[Outcomes, int], Outcomes]
"""Given marked outcomes and the time, gives targets `next_state * n_observations + observation`."""


def pomdp_of_marks(mdp: MDP, observations: Sequence[Observation], decode: Decoder) -> POMDP:
    """Return the POMDP in which `decode` says what each outcome of the MDP shows."""
    marked = _Marked(mdp, decode, len(observations))
    for time in _first_times(mdp):
        marked.signals_at(time)  # This finds any mistakes while the model is loaded.
    return build_pomdp(mdp, observations, marked.signals_at, marked.outcomes_at)


def pomdp_of_indices(mdp: MDP, observations: Sequence[Observation]) -> POMDP:
    """Return the POMDP in which each outcome's one mark is the index of its observation."""
    return pomdp_of_marks(mdp, observations, partial(_by_index, len(observations)))


def marked_by_index(pomdp: POMDP, time: int = 0) -> Outcomes:
    """Return outcomes that lead to states, and are marked as `pomdp_of_indices` needs."""
    outcomes = pomdp.outcomes_at(time)
    states, seen = np.divmod(outcomes.targets, len(pomdp.observations))
    measures = {name: outcomes.amounts_of(name) for name in pomdp.mdp.question.measures}
    return replace(outcomes, targets=states, measures=measures | {MARK: seen})


def _by_index(n_observations: int, outcomes: Outcomes, time: int) -> Outcomes:
    states, seen = outcomes.targets.astype(np.int64), outcomes.amounts_of(MARK).astype(np.int64)
    return replace(outcomes, targets=states * n_observations + seen)


def marks_of_each_period(mdp: MDP) -> Iterator[tuple[int, Outcomes]]:
    """Yield each time whose model is new, with its outcomes, which have marks and no payoffs."""
    for time in _first_times(mdp):
        yield time, _only_marks(mdp.at_time(time))


def _first_times(mdp: MDP) -> list[int]:
    return mdp.periods.first_times if isinstance(mdp, TimeVaryingMDP) else [0]


def _only_marks(model: MDP) -> Outcomes:
    """Paths that differ only in their payoffs are then one, and may be far fewer."""
    checkpoint("compiling: the observations")
    draws = [
        replace(
            draw,
            rewards=np.zeros(len(draw.rewards)),
            measures={name: own for name, own in draw.measures.items() if name.startswith(MARK)},
        )
        for draw in model.outcomes
    ]
    return joined(draws, np.arange(model.n_pairs), model.limits)


class _Marked:
    """Gives the signals and the outcomes of any time. It keeps as many signals as `KEPT_BYTES`."""

    def __init__(self, mdp: MDP, decode: Decoder, n_observations: int) -> None:
        self._mdp = mdp
        self._decode = decode
        self._n_observations = n_observations
        self._kept: dict[int, Signals] = {}
        self._kept_bytes = 0

    def signals_at(self, time: int) -> Signals:
        mdp = self._mdp
        mdp.check_time(time)
        period = int(mdp.periods.of_time[time]) if isinstance(mdp, TimeVaryingMDP) else 0
        if period in self._kept:
            return self._kept[period]
        outcomes = self._decode(_only_marks(mdp.at_time(time)), time)
        signals = Signals.of_outcomes(outcomes, self._n_observations)
        if self._kept_bytes < KEPT_BYTES:
            self._kept[period] = signals
            self._kept_bytes += _BYTES_PER_ENTRY * (signals.steps.nnz + signals.observations.nnz)
        return signals

    def outcomes_at(self, time: int) -> Outcomes:
        model = self._mdp.at_time(time)
        outcomes = self._decode(
            joined(model.outcomes, np.arange(model.n_pairs), model.limits), time
        )
        measures = {name: outcomes.amounts_of(name) for name in model.question.measures}
        return replace(outcomes, measures=measures)
