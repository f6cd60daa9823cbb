"""A controller and its POMDP together, which are a Markov reward process.

A state of that process is a *position*: a node of the controller with a state of the model. Only
the positions that the start leads to are made. A step is two draws, which stay separate factors:

    (node, state) --steps--> (node, arrival) --observations--> (next node, next state)

In a model that uses `time`, each time has positions of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from mdpkit.base.arrays import (
    Array,
    Matrix,
    csr,
    distinct,
    lengths_of,
    longest_row,
    offsets_of,
    pieces,
    positions_in,
)
from mdpkit.base.errors import SpecError, input_error
from mdpkit.base.limits import Limits
from mdpkit.base.text import quote, suggest
from mdpkit.model.build import Draft, build
from mdpkit.model.criterion import Criterion, Discounted, Total
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.hidden.signals import Signals
from mdpkit.model.mdp import MDP, ONLY_ACTION, Rounding
from mdpkit.model.states import NamedStates, States


def chain_of(pomdp: POMDP, controller: Controller, limits: Limits) -> MDP:
    """Make the process whose value from its start, and whose measures, are the controller's.

    Args:
        pomdp: The model.
        controller: It must have the model's own actions and observations. See `Controller.over`.
        limits: The size past which the process is refused.

    Raises:
        SpecError: If the controller can come to take an action that is not available.
        LimitError: If the process is too large.
    """
    search = _Search(pomdp, controller, limits)
    search.run()
    return search.process()


def unavailable_action(model: MDP, state: int, action: int, chooser: str, time: int) -> SpecError:
    """The error for a policy, called `chooser`, that takes an action which a state lacks."""
    name = model.actions[action]
    return input_error(
        f"{chooser} chooses {quote(name)}, which is not available",
        remedy=suggest(name, model.actions_of(state)),
        witness=f"at time {time}, in state {model.states.label(state)}",
    )


class _Numbering:
    """Numbers keys in the order in which they are first met."""

    def __init__(self) -> None:
        self.count = 0
        self.forget()

    def forget(self) -> None:
        """Treat every key as new again. The numbers go on from where they are."""
        self._keys = self._numbers = np.zeros(0, np.int64)

    def add(self, keys: Array) -> tuple[Array, Array]:
        """Return the number of each key, and the new keys in the order of their numbers."""
        different, codes = distinct(keys)
        places = positions_in(self._keys, different)
        is_new = places < 0
        new = different[is_new]
        numbers = np.empty(len(different), np.int64)
        numbers[~is_new] = self._numbers[places[~is_new]]
        numbers[is_new] = self.count + np.arange(len(new))
        self.count += len(new)
        before = np.searchsorted(self._keys, new)
        self._keys = np.insert(self._keys, before, new)
        self._numbers = np.insert(self._numbers, before, numbers[is_new])
        return numbers[codes], new


class _Search:
    """A breadth-first search of the positions. The key of one is `node * n_states + state`."""

    def __init__(self, pomdp: POMDP, controller: Controller, limits: Limits) -> None:
        self.pomdp, self.controller, self.limits = pomdp, controller, limits
        self.positions, self.arrivals = _Numbering(), _Numbering()
        self.keys: list[Array] = []
        self.acts: list[Array] = []
        self.steps: list[Matrix] = []
        self.observations: list[Matrix] = []
        self.rewards = [np.zeros(0)]
        self.measures = {name: [np.zeros(0)] for name in pomdp.mdp.question.measures}
        self.n_entries = self.roundings = 0

    def run(self) -> None:
        """Find all positions. Those that are first met at the horizon are left without a step."""
        mdp = self.pomdp.mdp
        _, frontier = self.positions.add(np.flatnonzero(mdp.start))
        for time in count():
            acts = ~mdp.terminal[frontier % mdp.n_states] & (time != mdp.horizon)
            self.keys.append(frontier)
            self.acts.append(acts)
            if not acts.any():
                return
            if mdp.depends_on_time:
                self.positions.forget()
                self.arrivals.forget()
            model, signals, acting = mdp.at_time(time), self.pomdp.signals_at(time), frontier[acts]
            found = [self._expand(acting[own], model, signals, time) for own in pieces(len(acting))]
            frontier = np.concatenate(found)

    def _expand(self, keys: Array, model: MDP, signals: Signals, time: int) -> Array:
        """Add the step of each of these positions, and return the new ones that they lead to."""
        nodes, states = np.divmod(keys, model.n_states)
        actions = self.controller.node_actions[nodes]
        rows = model.pairs_of(states, actions)
        if (rows < 0).any():
            first = int(rows.argmin())
            chooser = f"node {nodes[first]} of the controller"
            raise unavailable_action(model, int(states[first]), int(actions[first]), chooser, time)
        self.rewards.append(model.rewards[rows])
        for name, amounts in self.measures.items():
            amounts.append(model.measures[name][rows])

        steps, n_arrivals = signals.steps[rows], len(signals.states)
        owners = np.repeat(nodes, lengths_of(steps.indptr))
        numbers, arrivals = self.arrivals.add(owners * n_arrivals + steps.indices)
        self.steps.append(csr(steps.data, numbers, steps.indptr, self.arrivals.count))

        nodes, arrivals = np.divmod(arrivals, n_arrivals)
        seen = signals.observations[arrivals]
        counts = lengths_of(seen.indptr)
        next_states = np.repeat(signals.states[arrivals], counts)
        next_nodes = self.controller.successors(np.repeat(nodes, counts), seen.indices)
        next_nodes = np.where(model.terminal[next_states], 0, next_nodes).astype(np.int64)
        numbers, new = self.positions.add(next_nodes * model.n_states + next_states)
        self.observations.append(csr(seen.data, numbers, seen.indptr, self.positions.count))
        self.observations[-1].sum_duplicates()

        longest = longest_row(steps) + int(counts.max(initial=0))
        self.roundings = max(self.roundings, signals.roundings + 4 * longest + 4)
        self.n_entries += steps.nnz + self.observations[-1].nnz
        self._check_size()
        return new

    def _check_size(self) -> None:
        remedy = "`simulate` estimates its value."
        if self.positions.count > self.limits.max_states:
            finding = f"the controller reaches {self.positions.count:,} pairs of node and state"
            raise self.limits.exceeded("max_states", finding, remedy=remedy)
        if self.n_entries > self.limits.max_transitions:
            finding = f"the controller has at least {self.n_entries:,} transitions in this model"
            raise self.limits.exceeded("max_transitions", finding, remedy=remedy)

    def process(self) -> MDP:
        """The model of the positions that were found."""
        mdp, acts = self.pomdp.mdp, np.concatenate(self.acts)
        nodes, states = np.divmod(np.concatenate(self.keys), mdp.n_states)
        final_values = mdp.sign * (mdp.horizon_values if mdp.horizon else mdp.terminal_values)
        initial = np.zeros(len(states))
        initial[: len(self.keys[0])] = mdp.start[self.keys[0]]
        factors = [
            _stacked(self.steps, self.arrivals.count),
            _stacked(self.observations, len(states)),
        ]
        draft = Draft(
            states=NamedStates(_Labels(mdp.states, nodes, states)),
            actions=[ONLY_ACTION],
            state_offsets=offsets_of(acts),
            pair_actions=np.zeros(np.count_nonzero(acts), np.int32),
            factors=factors if acts.any() else factors[1:],
            payoffs=mdp.sign * np.concatenate(self.rewards),
            criterion=_criterion_of_chain(mdp),
            objective=mdp.objective,
            measures={name: np.concatenate(own) for name, own in self.measures.items()},
            question=mdp.question,
            terminal_values=np.where(acts, 0.0, final_values[states]),
            horizon_values=final_values[states],
            initial=initial,
            has_actions=False,
            name=mdp.name,
            is_all_reachable=True,
            limits=mdp.limits,
        )
        return replace(build(draft), rounding=Rounding(self.roundings))


def _criterion_of_chain(mdp: MDP) -> Criterion:
    """Positions that know their time stop by themselves, which spares a backup for each time."""
    if not mdp.depends_on_time:
        return mdp.criterion
    return Discounted(mdp.discount) if mdp.discount < 1 else Total()


def _stacked(parts: list[Matrix], width: int) -> Matrix:
    """The rows of all these matrices, which may be narrower than `width`."""
    none = np.zeros(0, np.int32)
    matrix = csr(
        np.concatenate([np.zeros(0), *(part.data for part in parts)]),
        np.concatenate([none, *(part.indices for part in parts)]),
        offsets_of(np.concatenate([none, *(lengths_of(part.indptr) for part in parts)])),
        width,
    )
    matrix.sort_indices()
    return matrix


@dataclass(frozen=True, eq=False)
class _Labels(Sequence[str]):
    """The name of each position, made only when a message needs it."""

    names: States
    nodes: Array
    states: Array

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, index: Any) -> Any:
        return f"{self.names.label(self.states[index])} in node {self.nodes[index]}"
