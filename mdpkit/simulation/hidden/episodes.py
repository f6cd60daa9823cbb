"""The loop over the episodes of a POMDP, which run side by side."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.simulation.hidden.agents import agent_for
from mdpkit.simulation.hidden.beliefs import episodes_at_once
from mdpkit.simulation.hidden.draws import Drawn, Lottery, Sampler
from mdpkit.simulation.hidden.policies import Followed
from mdpkit.simulation.hidden.shortcuts import BeliefPolicy

_MOST_AT_ONCE = 2**16


class Moment(NamedTuple):
    """One step of each of the episodes that are going on at one time."""

    time: int
    episodes: Array
    states: Array
    nodes: Array | None
    actions: Array
    drawn: Drawn


@dataclass(frozen=True, eq=False)
class Episodes:
    """Episodes that are known by their seed. Each pass over them gives the same steps."""

    pomdp: POMDP
    policy: Followed
    count: int
    max_steps: int
    seed: int

    def first_states(self) -> Array:
        """The state in which each episode starts."""
        return self._draw_starts(np.random.default_rng(self.seed))

    def moments(self, progress: Callable[[float], object] | None = None) -> Iterator[Moment]:
        """Run the episodes, a batch after another. `progress` is told the share that is done."""
        rng, sampler = np.random.default_rng(self.seed), Sampler(self.pomdp)
        starts = self._draw_starts(rng)
        running = np.flatnonzero(~self.pomdp.mdp.terminal[starts])
        size = _MOST_AT_ONCE
        if isinstance(self.policy, BeliefPolicy):
            size = min(size, episodes_at_once(self.pomdp))
        for first in range(0, len(running), size):
            batch = running[first : first + size]
            for moment in self._batch(sampler, batch, starts[batch], rng):
                yield moment
                if progress is not None:
                    left = len(moment.episodes) * (1 - (moment.time + 1) / self.max_steps)
                    progress((first + len(batch) - left) / len(running))

    def _draw_starts(self, rng: Generator) -> Array:
        prior = Lottery(self.pomdp.initial, np.array([0, self.pomdp.n_states]))
        return prior.draw(np.zeros(self.count, np.int64), rng)

    def _batch(
        self, sampler: Sampler, episodes: Array, states: Array, rng: Generator
    ) -> Iterator[Moment]:
        agent = agent_for(self.policy, len(episodes))
        for time in range(self.max_steps):
            actions = agent.act(states, time, rng)
            drawn = sampler.step(states, actions, time, rng)
            yield Moment(time, episodes, states, agent.nodes, actions, drawn)
            going_on = ~drawn.stopped
            if not going_on.any():
                return
            agent.observe(going_on, actions[going_on], drawn.observations[going_on], time)
            episodes, states = episodes[going_on], drawn.next_states[going_on]
