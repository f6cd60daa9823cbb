"""Estimating a model from a log of observed transitions.

The estimate is the maximum-likelihood one, in which each outcome has the frequency that it had in
the log:

    P(s', r | s, a) = N(s, a, s', r) / N(s, a)

It comes as a spec in the listed form, which the user can read and correct.
"""

import heapq
import math
import os
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from mdpkit.base.errors import input_error
from mdpkit.base.limits import DEFAULT_LIMITS, Limits
from mdpkit.base.text import counted, listing, near_twins, quote
from mdpkit.model.criterion import Criterion, checked_criterion
from mdpkit.readers.files import without_collection
from mdpkit.readers.log_columns import ColumnNames, Log, read_log

_MOST_PAYOFFS = 10
"""One transition's different payoffs stay separate up to this many, and then become their mean."""
_MOST_LISTED = 12
_MOST_TWIN_WARNINGS = 5

_Pair = tuple[str, str]
"""A state and an action."""


@dataclass(frozen=True)
class Estimate:
    """A model that was estimated from a log, and the reasons to doubt it.

    Attributes:
        spec: The model as a spec in the listed form, which `from_spec` takes.
        warnings: A sentence for each way in which the log says too little.
    """

    spec: dict[str, Any]
    warnings: list[str]


@without_collection()
def estimate(
    log: str | os.PathLike[str],
    *,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    state: str = "state",
    action: str | None = None,
    reward: str | None = None,
    cost: str | None = None,
    next_state: str = "next_state",
    ended: str | None = None,
    thin: int = 10,
    encoding: str | None = None,
    sheet: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Estimate:
    """Estimate the maximum-likelihood model of a log, which has a row for each transition.

    The rows may be in any order. If the log has a column `episode`, the start is estimated too.

    Args:
        log: The path of a CSV or .xlsx file, or "-" for standard input.
        discount: The spec's discount, from 0 to 1.
        horizon: The spec's number of decisions. It may go with a discount.
        average: Whether the spec asks for the long-run average per step, in place of those two.
        state: The column of states.
        action: The column of actions. By default it is `action`, if the log has that.
        reward: The column of rewards. By default it is `reward`.
        cost: The column of costs, in place of rewards. By default it is `cost`.
        next_state: The column of next states. A cell may be blank where the episode terminated.
        ended: The column that says whether the process terminated. By default it is the first of
            `ended`, `terminated`, `done` and `terminal` that the log has.
        thin: A state-action pair that was seen fewer times than this gets a warning.
        encoding: The file's encoding, if that is not UTF-8.
        sheet: The name of the workbook's sheet, if it has several.
        limits: The sizes past which the input is refused.

    Returns:
        The spec, and warnings of where the log says too little.

    Raises:
        SpecError: If no criterion is given, a column is missing, a cell cannot be read, or a state
            seems to be spelt in two ways.
        LimitError: If the file is larger than `limits` allows.
    """
    if not isinstance(log, str | os.PathLike):
        raise input_error(f"estimate needs the path of a log, not {type(log).__name__}")
    criterion = checked_criterion(discount, horizon, average)
    names = ColumnNames(state, next_state, action, reward, cost, ended)
    observed = read_log(os.fspath(log), names, encoding, sheet, limits)
    if average and any(observed.terminated):
        row = observed.terminated.index(True)
        message = "a process that ends has no long-run average"
        raise observed.sheet.input_error(row, message, "Use a discount.")

    # These dicts serve as sets that keep the log's order.
    left = dict.fromkeys(observed.states)
    arrivals = zip(observed.next_states, observed.terminated, strict=True)
    entered = dict.fromkeys(name for name, terminated in arrivals if not terminated)
    twins = _check_near_twins(observed, left, entered)
    targets = _targets(observed, {*left, *entered})
    transitions, visits = _count_transitions(observed, targets)
    dead_ends = [name for name in dict.fromkeys(targets) if name not in left]

    spec = _listed_spec(observed, criterion, transitions, dead_ends)
    warnings = _thin_pair_warnings(visits, thin)
    warnings += _unexplored_warnings([name for name in entered if name not in left], average)
    warnings += [
        f"Spelt almost alike, and kept apart: {pair}." for pair in twins[:_MOST_TWIN_WARNINGS]
    ]
    if observed.starts is None and observed.sheet.has("episode"):
        warnings.append(
            "The log leaves in doubt where its episodes began, so the spec has no start. "
            "Add a column step."
        )
    _add_horizon_values(spec, warnings, _logged_horizon_values(observed, targets, left), criterion)
    if observed.sheet.has("duration"):
        warnings.append(
            "The column duration is passed over, so the spec counts steps and not time."
        )
    if not observed.has_actions:
        warnings.append("The log has no column of actions, so the model has no choices.")
    if not observed.has_terminated_column and not average:
        warnings.append("The log has no column that says where an episode ended.")
    return Estimate(spec, warnings)


def _check_near_twins(log: Log, left: Collection[str], entered: Collection[str]) -> list[str]:
    """Refuse states that are spelt almost alike, if one is never entered or never left.

    Returns the other names that are spelt almost alike, as a phrase for each pair.
    """
    starts = log.starts or ()
    phrases = []
    for group in near_twins(dict.fromkeys([*left, *log.next_states])):
        for position, name in enumerate(group):
            is_left = name in left
            is_entered = name in entered or name in starts
            if is_left == is_entered:
                continue
            twin = group[(position + 1) % len(group)]
            row = log.states.index(name) if is_left else log.next_states.index(name)
            never = "entered" if is_left else "left"
            raise log.sheet.input_error(
                row,
                f"the state {quote(name)} is never {never}, and is spelt almost like {quote(twin)}",
                "Spell them alike. If they are two states, rename one.",
            )
        phrases.append(f"the states {quote(group[0])} and {quote(group[1])}")
    for group in near_twins(dict.fromkeys(log.actions)):
        phrases.append(f"the actions {quote(group[0])} and {quote(group[1])}")
    return phrases


def _targets(log: Log, nonterminal: set[str]) -> list[str]:
    """Return the state to which each row leads in the model.

    In a log it is a transition that terminates, and in a model it is a state. So if a terminating
    row names no next state, or one from which the process can also go on, it leads to a new one.
    """
    end = "end"
    while end in nonterminal:
        end += "_"
    return [
        end if terminated and (not name or name in nonterminal) else name
        for name, terminated in zip(log.next_states, log.terminated, strict=True)
    ]


def _count_transitions(log: Log, targets: list[str]) -> tuple[list[dict[str, Any]], Counter[_Pair]]:
    """Return the spec's transitions, and how often each state-action pair was seen."""
    outcome_counts = Counter(zip(log.states, log.actions, targets, log.payoffs, strict=True))
    visits = Counter[_Pair]()
    # The counts by pair, then by target, and then by payoff.
    grouped: dict[_Pair, dict[str, dict[float, int]]] = defaultdict(lambda: defaultdict(dict))
    for (state, action, target, payoff), count in outcome_counts.items():
        grouped[state, action][target][payoff] = count
        visits[state, action] += count

    transitions = []
    for (state, action), by_target in grouped.items():
        pair_keys = {"from": state, "action": action} if action else {"from": state}
        for target, by_payoff in by_target.items():
            for payoff, count in _pooled_if_many(by_payoff).items():
                probability = count / visits[state, action]
                transitions.append(
                    {**pair_keys, "to": target, "probability": probability, log.objective: payoff}
                )
    return transitions, visits


def _pooled_if_many(counts: dict[float, int]) -> dict[float, int]:
    """Return the counts of a transition's payoffs, or if they are many, one count of their mean."""
    if len(counts) <= _MOST_PAYOFFS:
        return counts
    total = sum(counts.values())
    mean = math.fsum(payoff * count for payoff, count in counts.items()) / total
    return {mean: total}


def _listed_spec(
    log: Log, criterion: Criterion, transitions: list[dict[str, Any]], dead_ends: list[str]
) -> dict[str, Any]:
    """Return the spec. `dead_ends` are the states that the log never leaves."""
    is_average = criterion.name == "average"
    spec: dict[str, Any] = {"average": True} if is_average else {"discount": criterion.discount}
    if criterion.horizon is not None:
        spec["horizon"] = criterion.horizon
    if log.starts is not None:
        n_episodes = log.starts.total()
        spec["initial"] = {name: count / n_episodes for name, count in log.starts.items()}
    if is_average:
        # A long-run average allows no terminal states, so the process stays where it is.
        stay = {"action": "stay"} if log.has_actions else {}
        transitions = transitions + [{"from": name, **stay, "to": name} for name in dead_ends]
    elif dead_ends:
        spec["terminal"] = dead_ends
    spec["transitions"] = transitions
    return spec


def _logged_horizon_values(log: Log, targets: list[str], left: Collection[str]) -> dict[str, float]:
    """Return what `simulate` paid for reaching the horizon in each state, where that is not 0."""
    if not log.sheet.has("horizon_value"):
        return {}
    [values] = log.sheet.numbers("horizon_value")
    return {
        name: float(value)
        for name, value in zip(targets, values, strict=True)
        if value and name in left
    }


def _add_horizon_values(
    spec: dict[str, Any], warnings: list[str], logged: dict[str, float], criterion: Criterion
) -> None:
    """Put the logged horizon values into the spec if it has a use for them, and say so."""
    if not logged:
        return
    if criterion.horizon is None or not criterion.discount:
        warnings.append(
            "The log's horizon values are left out, since the criterion has no horizon."
        )
        return
    # The log has them as part of the last payoff, and so discounted by one step.
    spec["horizon_value"] = {name: value / criterion.discount for name, value in logged.items()}
    warnings.append(
        "Horizon values are known only for the states in which an episode of the log ran out of "
        "time."
    )


def _thin_pair_warnings(visits: Counter[_Pair], thin: int) -> list[str]:
    rare = [(count, pair) for pair, count in visits.items() if count < thin]
    if not rare:
        return []
    labels = (
        f"{state} / {action} ({count})" if action else f"{state} ({count})"
        for count, (state, action) in heapq.nsmallest(_MOST_LISTED + 1, rare)
    )
    how_many = counted(len(rare), "state-action pair")
    shown = listing(labels, _MOST_LISTED)
    return [f"Thinly observed: {how_many} seen fewer than {thin} times: {shown}"]


def _unexplored_warnings(unexplored: list[str], average: bool) -> list[str]:
    if not unexplored:
        return []
    how_many = counted(len(unexplored), "state")
    shown = listing(unexplored, _MOST_LISTED)
    fate = "stays there for ever with no reward" if average else "stops there with the value 0"
    return [
        f"Unknown behaviour: {how_many} entered but never left: {shown}. "
        f"Until you add rows, the model {fate}."
    ]
