"""From the tables of a .pomdp file to a model."""

from dataclasses import dataclass, replace

import numpy as np

from mdpkit.base.arrays import Array, Matrix, owners_of, reduce_rows, row_sums
from mdpkit.base.errors import input_error
from mdpkit.base.limits import Limits
from mdpkit.base.source import Source
from mdpkit.model.build import Draft, build
from mdpkit.model.hidden.pomdp import POMDP, build_pomdp
from mdpkit.model.hidden.signals import Signals, arrival_rows, split_by_observation
from mdpkit.model.mdp import MDP
from mdpkit.model.outcomes import Outcomes
from mdpkit.model.probability import GAP_SHARE, normalise, rounding_of, sum_message
from mdpkit.model.states import NamedStates
from mdpkit.readers.cassandra.entries import read_tables
from mdpkit.readers.cassandra.preamble import SUM_REMEDY, Preamble, is_near_one, read_preamble
from mdpkit.readers.cassandra.table import Table
from mdpkit.readers.cassandra.tokens import Tokens
from mdpkit.readers.files import without_collection
from mdpkit.readers.overrides import Overrides

_AXES_OF_A_PAIR, _AXES_OF_A_TRANSITION = 2, 3


@without_collection()
def read_cassandra(source: Source, overrides: Overrides, limits: Limits) -> MDP | POMDP:
    """Return the model in a file's text, which is an MDP if it declares no observations."""
    overrides.refuse_parameters(".pomdp files")
    tokens = Tokens(source)
    statements = tokens.statements()
    preamble = read_preamble(tokens, statements, limits)
    tables = read_tables(tokens, statements, preamble, limits)

    n_states, n_actions = len(preamble.states), len(preamble.actions)
    pair_states, pair_actions = np.divmod(np.arange(n_states * n_actions), n_actions)
    rows = _Rows(tokens, preamble, tables, limits)
    pair_rows = pair_actions * n_states + pair_states
    transitions = rows.distributions("T", pair_rows)[pair_rows]
    likelihoods = None
    if preamble.observations is not None:
        arrivals = arrival_rows(Outcomes.of_entries(transitions), pair_actions, n_states)
        likelihoods = rows.distributions("O", arrivals)

    payoffs = _Payoffs(tables["R"], transitions, likelihoods, limits)
    is_by_pair = tables["R"].n_axes_used <= _AXES_OF_A_PAIR
    means = tables["R"].at([pair_actions, pair_states]) if is_by_pair else None
    draft = Draft(
        states=NamedStates(preamble.states.names),
        actions=preamble.actions.names,
        state_offsets=np.arange(n_states + 1) * n_actions,
        pair_actions=pair_actions,
        factors=[transitions],
        payoffs=payoffs.by_state()[0].mean_rewards() if means is None else means,
        criterion=overrides.criterion(preamble.criterion, limits),
        objective=preamble.objective,
        initial=preamble.start,
        make_outcomes=None if is_by_pair else payoffs.by_state,
        remarks=rows.remarks,
        limits=limits,
    )
    mdp = build(draft)
    if preamble.observations is None or overrides.observed:
        return mdp
    signals = Signals.by_action(mdp.transitions, mdp.pair_actions, likelihoods)
    make_outcomes = None if is_by_pair else replace(payoffs, sign=mdp.sign).by_observation
    return build_pomdp(mdp, preamble.observations.names, signals, make_outcomes)


class _Rows:
    """Checks that the rows of `T` and `O` are distributions, and notes what is doubtful."""

    def __init__(
        self, tokens: Tokens, preamble: Preamble, tables: dict[str, Table], limits: Limits
    ) -> None:
        self._tokens = tokens
        self._preamble = preamble
        self._tables = tables
        self._limits = limits
        self.remarks: list[str] = []

    def distributions(self, keyword: str, used: Array) -> Matrix:
        """The table's matrix, with each row divided by its sum. Only the `used` rows matter."""
        matrix = self._tables[keyword].matrix(self._limits)
        sums, counts = row_sums(matrix)[used], np.diff(matrix.indptr)[used]
        is_wrong = ~is_near_one(sums, counts)
        if is_wrong.any():
            row, total = int(used[is_wrong][0]), float(sums[is_wrong][0])
            message = f"{self._row_name(keyword, row)}, {sum_message(total)}"
            at = self._tables[keyword].last_to_touch(*divmod(row, len(self._preamble.states)))
            if at is None:
                raise input_error(message, remedy=f"No `{keyword}` statement gives that row.")
            raise self._tokens.error(at, message, SUM_REMEDY)

        largest = reduce_rows(np.maximum, matrix.data, matrix.indptr, 0.0)[used]
        is_doubtful = np.abs(sums - 1) > GAP_SHARE * (sums - largest) + rounding_of(counts)
        is_doubtful &= counts > 1
        if is_doubtful.any():
            row, total = int(used[is_doubtful][0]), float(sums[is_doubtful][0])
            self.remarks.append(
                f"{self._row_name(keyword, row)}, {sum_message(total)}. They are rescaled, "
                "though the gap is large beside the less likely outcomes"
            )
        normalise(matrix.data, matrix.indptr)
        return matrix

    def _row_name(self, keyword: str, row: int) -> str:
        states, actions = self._preamble.states.names, self._preamble.actions.names
        action, state = divmod(row, len(states))
        return f"in `{keyword}: {actions[action]} : {states[state]}`"


@dataclass(frozen=True, eq=False)
class _Payoffs:
    """Looks up each outcome's own payoff in `R`, when that is asked for."""

    table: Table
    transitions: Matrix
    likelihoods: Matrix | None
    limits: Limits
    sign: float = 1.0

    def by_state(self) -> tuple[Outcomes]:
        """The outcomes of the MDP."""
        if self.table.n_axes_used <= _AXES_OF_A_TRANSITION:
            return (self._paid(Outcomes.of_entries(self.transitions), None),)
        joint = self.by_observation(0)
        return (replace(joint, targets=joint.targets // self.table.shape[-1]),)

    def by_observation(self, time: int) -> Outcomes:
        """The outcomes of the POMDP, which are the same at every time."""
        n_actions, n_states, _, n_observations = self.table.shape
        outcomes = Outcomes.of_entries(self.transitions)
        rows = arrival_rows(outcomes, np.tile(np.arange(n_actions), n_states), n_states)
        joint = split_by_observation(outcomes, rows, self.likelihoods, self.limits)
        return self._paid(joint, n_observations)

    def _paid(self, outcomes: Outcomes, n_observations: int | None) -> Outcomes:
        states, actions = np.divmod(owners_of(outcomes.offsets), self.table.shape[0])
        ends = np.divmod(outcomes.targets, n_observations) if n_observations else [outcomes.targets]
        return replace(outcomes, rewards=self.sign * self.table.at([actions, states, *ends]) + 0.0)
