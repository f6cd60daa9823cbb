"""Policies as short text, so that a sweep can send them between processes and compare them."""

import base64
import hashlib
import json
import math
import zlib
from bisect import bisect
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy, likeliest_actions
from mdpkit.model.states import VariableStates, state_label

_MOST_NAMED_STATES = 20_000
_DECIMALS = 6

StateNames = list[str] | str
"""A label for each state, or for a large model one hash of all its states."""


class _Schedule(NamedTuple):
    """A decoded policy. From each of `times` on, a row of `codes` has each state's action."""

    states: StateNames
    times: list[int]
    codes: Array
    actions: list[str | None]
    horizon: float

    def at(self, time: int) -> Array:
        """Return each state's action at this time, by name."""
        return np.asarray(np.array(self.actions, object)[self.codes[bisect(self.times, time) - 1]])


def encode_policy(policy: Policy) -> str:
    """Return the horizon, a colon, and the actions by time and state, compressed and in base 64.

    States and actions are given by name, because their indices may differ between two points. Of
    the times, only those are kept at which an action changes.
    """
    mdp = policy.mdp
    times, schedule = [0], [likeliest_actions(policy, 0)]
    for time in _times_of_change(policy):
        indices = likeliest_actions(policy, time)
        if not np.array_equal(indices, schedule[-1]):
            times.append(time)
            schedule.append(indices)
    used, codes = np.unique(np.concatenate(schedule), return_inverse=True)
    actions = [str(mdp.actions[action]) if action >= 0 else None for action in used.tolist()]
    head = json.dumps([_state_names(mdp), actions, times, _chances(policy)]).encode()
    packed = zlib.compress(head + b"\n" + codes.astype(_code_type(len(actions))).tobytes())
    return f"{mdp.horizon or ''}:{base64.b64encode(packed).decode()}"


def without_horizon(encoded: str) -> str:
    """Return the part of an encoded policy that is the same for policies that choose alike."""
    return encoded.partition(":")[2]


def start_actions(policy: Policy) -> dict[str, float]:
    """Return the probability of each action at the start. A model without `initial` has none."""
    mdp = policy.mdp
    if mdp.initial is None or not mdp.has_actions:
        return {}
    chances = policy.weights_at(0) * np.repeat(mdp.initial, np.diff(mdp.state_offsets))
    totals = np.bincount(mdp.pair_actions, chances)
    return {str(mdp.actions[action]): float(totals[action]) for action in np.flatnonzero(totals)}


def _times_of_change(policy: Policy) -> list[int]:
    """Return the times after 0 at which the policy may differ from the time before."""
    if policy.ranks is None:
        return list(range(1, policy.n_times))
    return (1 + np.flatnonzero((policy.ranks[1:] != policy.ranks[:-1]).any(axis=1))).tolist()


def _chances(policy: Policy) -> str:
    """Return a hash of the probabilities of a policy that draws, so that it equals no other."""
    if policy.ranks is not None:
        return ""
    digest = hashlib.sha256()
    for time in range(policy.n_times):
        digest.update(policy.weights_at(time).round(_DECIMALS).tobytes())
    return digest.hexdigest()


def _code_type(n_actions: int) -> str:
    return "u1" if n_actions <= 256 else "<u4"


def _state_names(mdp: MDP) -> StateNames:
    states = mdp.states
    if not isinstance(states, VariableStates):
        return [state_label(state) for state in states]
    if mdp.n_states <= _MOST_NAMED_STATES:
        return list(map(str, states.names_at(np.arange(mdp.n_states))))
    return hashlib.sha256(repr(states.space.domains).encode() + states.keys.tobytes()).hexdigest()


def _decode_policy(encoded: str) -> _Schedule:
    horizon, _, packed = encoded.partition(":")
    head, _, body = zlib.decompress(base64.b64decode(packed)).partition(b"\n")
    states, actions, times, _ = json.loads(head)
    codes = np.frombuffer(body, _code_type(len(actions))).reshape(len(times), -1)
    return _Schedule(states, times, codes, actions, int(horizon) if horizon else math.inf)


def policy_changes(before: str, after: str) -> tuple[int | None, str | None]:
    """Count the common states in which two encoded policies differ, and describe the first change.

    They are compared at every time that both have, and the first change is the earliest. The
    states of a large model have no names here. Then there is no description, and no count either
    unless both policies have just the same states.
    """
    if without_horizon(before) == without_horizon(after):
        return 0, None
    old, new = _decode_policy(before), _decode_policy(after)
    in_old: Array | slice = slice(None)
    in_new: Array | slice = slice(None)
    if old.states != new.states:
        if isinstance(old.states, str) or isinstance(new.states, str):
            return None, None
        positions = {state: position for position, state in enumerate(old.states)}
        found = np.array([positions.get(state, -1) for state in new.states])
        in_old, in_new = found[found >= 0], np.flatnonzero(found >= 0)

    common = np.arange(new.codes.shape[1])[in_new]
    has_changed = np.zeros(len(common), bool)
    first = None
    for time in sorted({*old.times, *new.times}):
        if time >= min(old.horizon, new.horizon):
            break
        were, are = old.at(time)[in_old], new.at(time)[in_new]
        differs = (were != are) & were.astype(bool) & are.astype(bool)  # None is for a stop.
        has_changed |= differs
        if first is None and differs.any() and not isinstance(new.states, str):
            at = int(np.argmax(differs))
            when = f" at time {time}" if time else ""
            first = f"{new.states[common[at]]}{when}: {were[at]} -> {are[at]}"
    return int(has_changed.sum()), first
