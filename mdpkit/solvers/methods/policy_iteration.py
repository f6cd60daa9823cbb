"""Policy iteration (Howard, 1960)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.communicator import Communicator
from mdpkit.model.graphs.graph import Graph
from mdpkit.solvers.linear.policy_system import PolicySystem
from mdpkit.solvers.linear.proper import make_proper
from mdpkit.solvers.methods.base import INFINITE_HORIZONS, Method, Proposal
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Operator
from mdpkit.solvers.operators.components import EndComponentProblem
from mdpkit.solvers.options import Options

if TYPE_CHECKING:
    from mdpkit.solvers.linear.markov_chain import LastChain, MarkovChain

_SLIGHT_DISCOUNTS = (1 - 1e-6, 1 - 1e-10)
"""Discounts whose optimal policy is nearly always one with the best gain. The second looks far
enough ahead where most steps are those of a fast event."""

_MOST_SETBACKS = 8
"""After this many policies that are no better than the last, rounding is taken to choose them."""

LookAhead = Callable[[Array, int], Array | None]
"""From a policy's values and the count of policies so far, better values to improve it by."""


@dataclass(frozen=True)
class PolicyIteration(Method):
    """Solve for a policy's values, then switch to the best action wherever that is better."""

    name = "policy-iteration"
    criteria = INFINITE_HORIZONS

    always_factorise: bool = False
    """Whether to use an LU even where it would fill in so much that BiCGSTAB is cheaper."""

    @property
    def needs_whole_model(self) -> bool:
        return self.always_factorise

    def propose(
        self, operator: Operator, start: Array, options: Options, monitor: Monitor
    ) -> Iterator[Proposal]:
        return self.policies(operator, start)

    def policies(
        self, operator: Operator, start: Array, look_ahead: LookAhead | None = None
    ) -> Iterator[Proposal]:
        """Each policy with its own values.

        Args:
            operator: The problem.
            start: Values for which the first policy is greedy.
            look_ahead: What gives better values to improve each policy by, if anything.
        """
        values, rows, seen = start, operator.backup(start).greedy_rows, set[int]()
        last_values, setbacks = None, 0
        while _is_new(rows, seen, operator.comm) and setbacks < _MOST_SETBACKS:
            policy = make_proper(operator, rows)
            rows = policy.policy_rows
            system = PolicySystem(policy, always_factorise=self.always_factorise)
            values = system.regularised().solve(policy.rewards, values)
            del system  # Its factors are the largest thing in memory, and a proof may come next.
            backup = operator.backup(values)
            yield Proposal(values, rows, backup, self.name)
            setbacks += last_values is not None and _is_setback(last_values, values, operator.comm)
            last_values = values
            ahead = None if look_ahead is None else look_ahead(values, len(seen))
            if ahead is not None:
                values, backup = ahead, operator.backup(ahead)
            noise = operator.rounding * np.abs(backup.new_values)
            is_better = backup.new_values > policy.sweep(values) + noise
            rows = np.where(is_better, backup.greedy_rows, rows)
            del backup, policy

    def propose_relative(
        self, problem: EndComponentProblem, start: Array, options: Options, monitor: Monitor
    ) -> Iterator[Proposal]:
        from mdpkit.solvers.linear.markov_chain import LastChain

        return self.biased_policies(problem, start, LastChain())

    def biased_policies(
        self, problem: EndComponentProblem, start: Array, chains: LastChain
    ) -> Iterator[Proposal]:
        """Each policy with its bias.

        Args:
            problem: The end components.
            start: Relative values for which the first policy is greedy.
            chains: What analyses each policy, and may have done so already.
        """
        operator, seen, bias = problem.operator, set[int](), start
        rows = operator.backup(start).greedy_rows
        discounts = list(_SLIGHT_DISCOUNTS) if operator.has_choices else []
        while _is_new(rows, seen, operator.comm):
            chain = chains.of(operator, rows, bias)
            if chain.is_slow and discounts:
                # Its bias is so large that rounding hides every improvement. A discount caps that.
                discounted = replace(operator, discount=discounts.pop(0))
                for proposal in PolicyIteration().policies(discounted, operator.terminal_values):
                    assert proposal.policy_rows is not None
                    values, rows = problem.levelled(proposal.values), proposal.policy_rows
                    yield Proposal(values, rows, operator.backup(values), self.name)
                seen = set()
                continue
            bias = chain.bias(operator.rewards[rows])
            if not np.isfinite(bias).all():
                return
            backup = operator.backup(bias)
            yield Proposal(bias, rows, backup, self.name)
            rows = _improved_in_gain_or_bias(problem, chain, rows, bias)
            del chain  # Its factors need not outlive the next factorisation.


def _is_new(policy_rows: Array, seen: set[int], comm: Communicator) -> bool:
    """In exact arithmetic no policy comes twice. If one does, only rounding is left to gain."""
    before = len(seen)
    seen.add(hash(tuple(comm.gather(hash(policy_rows.tobytes())))))
    return len(seen) > before


def _is_setback(before: Array, after: Array, comm: Communicator) -> bool:
    """In exact arithmetic no value ever falls. Is some fall nearly as large as the largest rise?"""
    changes = (after - before) / np.maximum(1.0, np.abs(after))
    fall, rise = -changes.min(initial=np.inf), changes.max(initial=-np.inf)
    return bool(comm.max(fall) >= comm.max(rise) / 4)


def _improved_in_gain_or_bias(
    problem: EndComponentProblem, chain: MarkovChain, rows: Array, bias: Array
) -> Array:
    """The next policy, from a policy's chain and its bias.

    Within an end component, every state can reach the recurrent class with the best gain. So states
    that may end in a worse class are led there at once. Once none may, the bias is improved.
    """
    operator, is_recurrent = problem.operator, chain.classes.members
    rewards = operator.rewards[rows]
    gains = np.where(is_recurrent, chain.mean(rewards), -np.inf)
    gain_noise = 4 * operator.rounding * problem.highest(chain.mean(np.abs(rewards)))
    is_worse = is_recurrent & (gains < (problem.highest(gains) - gain_noise)[problem.labels])
    if is_worse.any():
        is_astray = Graph.of_chain(chain.matrix, operator.tuning).can_reach(is_worse)
        return np.where(is_astray, operator.graph.attractor_policy(~is_astray), rows)
    advantages, errors = operator.advantages(bias)
    greedy_rows = operator.greedy(advantages)
    noise = errors[greedy_rows] + errors[rows]
    return np.where(advantages[greedy_rows] > advantages[rows] + noise, greedy_rows, rows)
