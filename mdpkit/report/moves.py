"""Recognising a grid world: a model whose actions each aim at a different neighbouring cell.

No spec says that it is one, so this is inferred. The policy of such a model is drawn as arrows.

Wind and slips bend the moves, so an action's aim need not be where it usually leads. But wind
pushes all of a cell's actions alike, and a slip to either side only shortens the mean move. So the
aims still show in how the mean moves of a cell's actions differ from each other.

Orders for two products also move a state across a grid, and arrows would say nothing about those.
So either the actions' names must be directions, or the walk must go to all four sides.
"""

import itertools
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.model.mdp import MDP
from mdpkit.model.time_varying import TimeVaryingMDP

Move = tuple[int, int]
"""A step on a grid, as the change in x and the change in y."""

ARROWS: dict[Move, str] = {
    (1, 0): "→",
    (-1, 0): "←",
    (0, 1): "↑",
    (0, -1): "↓",
    (1, 1): "↗",
    (-1, 1): "↖",
    (1, -1): "↘",
    (-1, -1): "↙",
    (0, 0): "·",
}

_STAY = (0, 0)
_SIDES = {(1, 0), (-1, 0), (0, 1), (0, -1)}
_DIRECTION = re.compile(
    r"(go|move|walk|step)?"
    r"((?P<up>up|north|u|n)|(?P<down>down|south|d|s))?"
    r"((?P<right>right|east|r|e)|(?P<left>left|west|l|w))?"
)
_ARGUMENTS = re.compile(r"\((.*)\)")

_MOST_SAMPLED_STATES = 2_000
_WEIGHT_OF_STAYING = 0.1
"""Staying put counts for little, because it is what any move does at a wall."""
_LEAST_SHARE = 0.6
"""The share of an action's weighted outcomes that its usual move must have."""
_SHARE_OF_STEPS = 0.8
"""An outcome that goes over a cell further than this share of all is a jump, as off a cliff."""
_LONGEST_STEP = 4
_MOST_BENT_OUTCOMES = 5
"""With more outcomes than a cell and its four neighbours, chance is more than wind or a slip."""
_LEAST_EFFECT = 0.02
"""The part of a cell by which an action must change the mean move, to be said to aim anywhere."""
_NEGLIGIBLE = 0.25
"""A move counts as none if it is shorter than this share of the longest."""
_COSINE_TO_CONFIRM = 0.35
"""How well an action's effect must agree with the direction in its name."""
_COSINE_TO_INFER = 0.95
"""How well it must agree with a direction where the name says nothing."""


def grid_moves(mdp: MDP, cells: Array) -> dict[int, Move]:
    """Return the move at which each action aims, by its index, or nothing if this is no grid world.

    `cells` has the index of the state by y and x, or -1 where there is none.
    """
    if isinstance(mdp, TimeVaryingMDP) and not mdp.periods.has_steady_transitions:
        return {}
    mdp = mdp.at_time(0)
    if mdp.timing is not None or len(mdp.factors) > 1 or not 2 <= len(mdp.actions) <= len(ARROWS):
        return {}
    sample = _Sample.of(mdp, cells)
    if sample is None:
        return {}
    names = [str(mdp.actions[action]) for action in sample.actions]
    moves = _named_moves(sample, names)
    if not moves and not any(map(_gives_amounts, names)):
        moves = _usual_moves(sample) or _bent_moves(sample)
    return dict(zip(sample.actions, moves, strict=True)) if moves else {}


def named_direction(name: str) -> Move:
    """Return the step to the right and up that a name such as `go(up)` or `NE` says, or (0, 0)."""
    arguments = _ARGUMENTS.search(name)
    match = _DIRECTION.fullmatch(re.sub(r"[\W_]", "", arguments[1] if arguments else name).lower())
    if match is None:
        return _STAY
    return bool(match["right"]) - bool(match["left"]), bool(match["up"]) - bool(match["down"])


def _gives_amounts(name: str) -> bool:
    """Return whether a name says how much along each axis, as `order(2,0)` does.

    An arrow would hide that. A single number, as in `go(3)`, cannot be an amount along two axes.
    """
    arguments = _ARGUMENTS.search(name)
    numbers = re.findall(r"[\d.]+", arguments[1]) if arguments else []
    return len(numbers) > 1 and not set(numbers) <= {"0", "1"}


@dataclass(frozen=True, eq=False)
class _Sample:
    """The outcomes of all actions in some of a grid's cells. Each array has an item for each."""

    actions: list[int]
    """The indices of the actions that the grid's states have."""
    cell: Array
    """The number, within the sample, of the cell that the outcome leaves."""
    action: Array
    """Its action's position in `actions`."""
    probability: Array
    displacement: Array
    """Its change in x and in y. Leaving the grid counts as staying put."""

    @staticmethod
    def of(mdp: MDP, cells: Array) -> "_Sample | None":
        """Sample a grid, or return None if its states have fewer than two actions between them."""
        states = cells[cells >= 0]
        positions = np.full((mdp.n_states, 2), np.nan)
        positions[states] = np.argwhere(cells >= 0)[:, ::-1]
        pairs = np.flatnonzero(np.isin(mdp.pair_states, states))
        actions, firsts = np.unique(mdp.pair_actions[pairs], return_index=True)
        if len(actions) < 2:
            return None
        # An even stride could keep to one wall of a large grid.
        chosen = np.random.default_rng(0).permutation(states)[:_MOST_SAMPLED_STATES]
        chosen = np.union1d(chosen, mdp.pair_states[pairs[firsts]])
        pairs = pairs[np.isin(mdp.pair_states[pairs], chosen)]
        outcomes = mdp.transitions[pairs].tocoo()
        sources = mdp.pair_states[pairs[outcomes.row]]
        return _Sample(
            actions=actions.tolist(),
            cell=np.searchsorted(chosen, sources),
            action=np.searchsorted(actions, mdp.pair_actions[pairs[outcomes.row]]),
            probability=outcomes.data,
            displacement=np.nan_to_num(positions[outcomes.col] - positions[sources]),
        )

    def total(self, by_outcome: Array) -> Array:
        """Sum a number for each outcome, by cell and action."""
        totals = np.zeros((self.cell.max() + 1, len(self.actions), *by_outcome.shape[1:]))
        np.add.at(totals, (self.cell, self.action), by_outcome)
        return totals

    @cached_property
    def mean_moves(self) -> Array:
        """The mean displacement by cell and action."""
        return self.total(self.probability[:, np.newaxis] * self.displacement)

    @cached_property
    def is_step(self) -> Array:
        """By cell and action, whether the action is available and none of the cell's can jump."""
        lengths = np.abs(self.displacement).max(axis=1)
        longest = min(np.quantile(lengths, _SHARE_OF_STEPS) + 1, _LONGEST_STEP)
        can_jump = self.total(lengths > longest).any(axis=1, keepdims=True)
        return np.asarray((self.total(self.probability) > 0) & ~can_jump)

    @cached_property
    def effects(self) -> Array:
        """By action, how its mean move differs from that of a cell's average action.

        This is the least-squares fit of `mean move = wind[cell] + effect[action]`.
        """
        is_step = self.is_step.astype(float)
        shares = is_step / np.maximum(1, is_step.sum(axis=1, keepdims=True))
        winds = np.einsum("ca,cad->cd", shares, self.mean_moves)
        excess = np.einsum("ca,cad->ad", is_step, self.mean_moves - winds[:, np.newaxis])
        normal_matrix = np.diag(is_step.sum(axis=0)) - is_step.T @ shares
        return np.asarray(np.linalg.lstsq(normal_matrix, excess, rcond=1e-9)[0])


def _named_moves(sample: _Sample, names: list[str]) -> list[Move]:
    """Return the moves that the names say, if the transitions bear them out. One may be to stay.

    The names do not say which variable is across, nor which way it grows, so each way is tried.
    """
    said = np.array([named_direction(name) for name in names])
    if len(np.unique(said, axis=0)) < len(names) or said.any(axis=1).sum() < 2:
        return []
    layouts = [
        said[:, order] * signs
        for order in ([0, 1], [1, 0])
        for signs in itertools.product((1, -1), repeat=2)
    ]
    upright, turned = layouts[:2], layouts[2:]
    turned.sort(key=lambda moves: -np.sum(moves * sample.mean_moves))
    for moves in upright + turned:
        if _agree(sample.effects, moves - moves.mean(axis=0), _COSINE_TO_CONFIRM):
            return [(dx, dy) for dx, dy in moves.tolist()]
    return []


def _usual_moves(sample: _Sample) -> list[Move]:
    """Return the move that each action mostly makes, if each has one and they make a walk."""
    usual = []
    for action in range(len(sample.actions)):
        is_own = sample.action == action
        moves, move_indices = np.unique(sample.displacement[is_own], axis=0, return_inverse=True)
        probabilities = np.bincount(move_indices.ravel(), sample.probability[is_own])
        weights = probabilities * np.where(moves.any(axis=1), 1, _WEIGHT_OF_STAYING)
        if weights.max() < _LEAST_SHARE * weights.sum():
            return []
        dx, dy = moves[weights.argmax()]
        usual.append((int(dx), int(dy)))
    return usual if _is_walk(sample, usual) else []


def _bent_moves(sample: _Sample) -> list[Move]:
    """Return the directions of the actions' effects, if they are clear and make a walk."""
    longest = np.abs(sample.effects).max(axis=0)
    n_outcomes = sample.total(np.ones(len(sample.cell)))
    if longest.min() < _LEAST_EFFECT or n_outcomes.max() > _MOST_BENT_OUTCOMES:
        return []
    effects = sample.effects / longest  # Walls may shorten the moves along one axis more.
    nearest = np.round(effects).astype(int)
    moves = [(dx, dy) for dx, dy in nearest.tolist()]
    return moves if _is_walk(sample, moves) and _agree(effects, nearest, _COSINE_TO_INFER) else []


def _is_walk(sample: _Sample, moves: list[Move]) -> bool:
    """Return whether the moves go to different neighbours, among them those on all four sides.

    Small, medium and large orders of two products are like a king's moves in a steady wind. So
    diagonal moves also need a calm cell, in which every action goes on average where it aims.
    """
    if len(set(moves)) < len(moves) or not _SIDES <= set(moves) <= set(ARROWS):
        return False
    is_calm = (np.sign(sample.mean_moves.round(9)) == moves).all(axis=(1, 2))
    return set(moves) <= {*_SIDES, _STAY} or bool(is_calm.any())


def _agree(effects: Array, aims: Array, least_cosine: float) -> bool:
    """Return whether each effect points along its aim, or is negligible where the aim is."""
    effect_lengths, aim_lengths = (np.linalg.norm(each, axis=1) for each in (effects, aims))
    if effect_lengths.max() < _LEAST_EFFECT:
        return False
    is_aligned = (effects * aims).sum(axis=1) > least_cosine * effect_lengths * aim_lengths
    is_small = effect_lengths <= _NEGLIGIBLE * effect_lengths.max()
    return bool(np.where(aim_lengths > _NEGLIGIBLE, is_aligned, is_small).all())
