"""A model that depends on time as one that does not, for formats that have only one matrix."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mdpkit.base.arrays import offsets_of
from mdpkit.base.text import quote
from mdpkit.model.build import Draft, build
from mdpkit.model.criterion import checked_criterion
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.model.outcomes import Outcomes
from mdpkit.model.states import NamedStates
from mdpkit.model.time_varying import choices_at
from mdpkit.readers.marks import marked_by_index, pomdp_of_indices
from mdpkit.writers.flat import as_payoffs, flat_outcomes, state_names

_REMEDY = "This format needs a state for each time. A .toml or .json file keeps `time` as it is."


def unrolled(mdp: MDP, notes: list[str]) -> MDP:
    """Return the model with a copy of each state for each time, and say so in `notes`.

    It starts at time 0, where each state has its value. The states after the last decision are
    terminal, and are worth the horizon values. So it needs no horizon, but for `logit` without a
    discount.

    Raises:
        LimitError: If it would have too many states or transitions.
    """
    keeps_horizon = mdp.question.logit is not None and mdp.discount == 1
    losses: list[str] = []
    model = _unrolled(mdp, lambda time: flat_outcomes(mdp.at_time(time), losses), keeps_horizon)
    notes += [*dict.fromkeys(losses), _note(mdp, model)]
    return model


def unrolled_pomdp(pomdp: POMDP, notes: list[str]) -> POMDP:
    """Do as `unrolled`. Without a discount, a POMDP needs its horizon still."""
    model = _unrolled(pomdp.mdp, partial(marked_by_index, pomdp), pomdp.discount == 1)
    notes.append(_note(pomdp.mdp, model))
    return pomdp_of_indices(model, pomdp.observations)


def _note(mdp: MDP, model: MDP) -> str:
    return (
        f"The time becomes part of each state, as in {quote(model.states.label(0))}. "
        f"Those of time {mdp.horizon} are terminal"
        + ("." if model.horizon else ", so no horizon is needed.")
    )


def _unrolled(mdp: MDP, outcomes_at: Callable[[int], Outcomes], keeps_horizon: bool) -> MDP:
    horizon, n_states, limits = mdp.horizon, mdp.n_states, mdp.limits
    assert horizon is not None
    limits.check_states((horizon + 1) * n_states, remedy=_REMEDY)
    draws, counts, actions = [], [], []
    n_outcomes = 0
    for time in range(horizon):
        model = choices_at(mdp, time)
        draws.append(outcomes_at(time))
        counts.append(np.diff(model.state_offsets))
        actions.append(model.pair_actions)
        n_outcomes += len(draws[-1].targets)
        estimate = n_outcomes * horizon // (time + 1)
        if estimate > limits.max_transitions:
            finding = f"all times together have about {estimate:,} transitions"
            raise limits.exceeded("max_transitions", finding, remedy=_REMEDY)

    targets = [
        draw.targets.astype(np.int64) + later * n_states for later, draw in enumerate(draws, 1)
    ]
    outcomes = Outcomes(
        offsets=offsets_of(np.concatenate([np.diff(draw.offsets) for draw in draws])),
        targets=np.concatenate(targets),
        probabilities=np.concatenate([draw.probabilities for draw in draws]),
        rewards=as_payoffs(mdp, np.concatenate([draw.rewards for draw in draws])),
        measures={
            name: np.concatenate([draw.measures[name] for draw in draws])
            for name in draws[0].measures
        },
    )
    own_names = state_names(mdp)
    names = [f"{name}, time={time}" for time in range(horizon + 1) for name in own_names]
    final_values = np.append(np.tile(mdp.terminal_values, horizon), mdp.horizon_values)
    draft = Draft(
        states=NamedStates(names),
        actions=mdp.actions,
        state_offsets=offsets_of(np.concatenate([*counts, np.zeros(n_states, np.int64)])),
        pair_actions=np.concatenate(actions),
        factors=(outcomes.matrix(len(names)),),
        payoffs=outcomes.mean_rewards(),
        criterion=checked_criterion(
            mdp.discount, horizon if keeps_horizon else None, average=False
        ),
        measures={
            name: replace(outcomes, rewards=outcomes.measures[name]).mean_rewards()
            for name in mdp.question.measures
        },
        question=mdp.question,
        objective=mdp.objective,
        terminal_values=as_payoffs(mdp, final_values),
        initial=np.append(mdp.start, np.zeros(horizon * n_states)),
        make_outcomes=outcomes,
        has_actions=mdp.has_actions,
        name=mdp.name,
        description=mdp.description,
        limits=limits,
    )
    return build(draft)
