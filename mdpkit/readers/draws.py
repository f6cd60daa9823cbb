"""A model's one draw, from outcomes that come in any order and have measures."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from mdpkit.base.arrays import Array
from mdpkit.model.outcomes import Outcomes
from mdpkit.readers.marks import MARK


def gathered_with_measures(
    pairs: Array,
    n_pairs: int,
    targets: Array,
    probabilities: Array,
    payoffs: Array,
    measures: Mapping[str, Array],
) -> tuple[Outcomes, dict[str, Array]]:
    """Sort the outcomes into their pairs. Return them, and each pair's mean of each measure."""
    gathered = partial(Outcomes.gathered, pairs, n_pairs, targets, probabilities)
    draws = {name: gathered(amounts) for name, amounts in measures.items()}
    outcomes = replace(gathered(payoffs), measures={name: draws[name].rewards for name in draws})
    means = {name: draw.mean_rewards() for name, draw in draws.items() if name != MARK}
    return outcomes, means
