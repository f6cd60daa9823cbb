"""The result of `learn`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.batches import Batch
from mdpkit.base.errors import input_error
from mdpkit.base.text import counted, listing
from mdpkit.learners.gym_unlisted import LinearFunction
from mdpkit.learners.recording import Record
from mdpkit.learners.references import Reference, References
from mdpkit.model.display import Displayed, Style
from mdpkit.model.mdp import MDP
from mdpkit.model.records import OwnTimes, StateTable
from mdpkit.simulation import statistics
from mdpkit.simulation.idle_events import is_mostly_idle
from mdpkit.simulation.simulator import Layout
from mdpkit.solvers.saving import Saveable
from mdpkit.solvers.solution import Solution

UNSTABLE = (
    "with these features and this behaviour, semi-gradient TD diverges "
    "at any constant step size, and tdc or lstd would not"
)


@dataclass(frozen=True, eq=False)
class History:
    """How learning went. Its length is the number of episodes. What cannot be known is NaN.

    Attributes:
        returns: By run and episode, the discounted return, or under the average criterion the
            return per step, or per unit of time.
        lengths: By run and episode, the number of steps.
        were_cut: By run and episode, whether the episode was truncated.
        checkpoints: The numbers of episodes after which the learner was scored.
        errors: By run and checkpoint, the root mean square error of the values, over the states
            that are not terminal.
        policy_values: By run and checkpoint, the exact value of the greedy policy from the start.
        weighted_errors: For prediction with features, `errors` with each state weighted by how
            often it is visited. It is the textbook's `√VE`.
    """

    returns: Array
    lengths: Array
    were_cut: Array
    checkpoints: Array
    errors: Array
    policy_values: Array
    weighted_errors: Array

    def __len__(self) -> int:
        return int(self.returns.shape[1])


@dataclass(frozen=True, eq=False, repr=False)
class Learning(Displayed, Saveable):
    """What `learn` found. The values and the policy are those of the first run.

    Values are costs if the objective is cost.

    Attributes:
        method: The learner's name.
        seed: The seed that gives this result again.
        max_steps: The most steps that an episode was allowed.
        states: The model's states, or the environment's observations. If those are continuous or
            very many, there are none, and `value`, `q` and `action` take any observation.
        values: Each state's learned value. Under a horizon it is for time 0, and under the average
            criterion it is the learned gain.
        policy: The greedy policy, or for prediction the one that was followed. In a model it is a
            `Policy`, and in an environment the greedy one is a dict from observation to action,
            or where observations are not listed, a function.
        q_values: Each pair's learned value, or None if the method learns only those of states.
            It is NaN for a pair that is not available at time 0.
        history: The returns and the scores of every run.
        records: Each step of the first run, if `record` was asked for.
        mdp: The model, or None for an environment.
        exact: What the values are scored against: the optimum, or for prediction the followed
            policy's values. It is None where they are not known.
        times: Under a horizon, the time for which each state is given, if that is not 0.
        at_own_times: If each state can occur at only one time, this result for those times.
        features: A description of the features, or None for a table.
        feature_names: The name of each feature.
        weights: With features, the weights that give the values. There is one for each feature,
            in a row for each of `weight_rows` if there are any.
        weight_rows: What has weights of its own: each action if Q values are learned, each time
            under a horizon, or each `(time, action)`.
    """

    method: str
    seed: int
    max_steps: int
    states: Sequence[Any]
    values: Array
    policy: Any
    q_values: Array | None
    history: History
    records: tuple[Record, ...]
    mdp: MDP | None
    exact: Solution | None
    _layout: Layout
    _pair_actions: Sequence[Any]
    times: Array | None = None
    at_own_times: "Learning | None" = None
    features: str | None = None
    feature_names: Sequence[str] = ()
    weights: Array | None = None
    weight_rows: Sequence[Any] = ()
    _references: References = field(default_factory=References)
    _function: LinearFunction | None = None

    @property
    def runs(self) -> int:
        """The number of independent runs."""
        return len(self.history.returns)

    @property
    def parameters(self) -> Mapping[str, Any]:
        """The overrides of its parameters and data with which the model was loaded."""
        return {} if self.mdp is None else self.mdp.parameters

    @property
    def notes(self) -> list[str]:
        """What the model asks for that the learner, and the scores, leave out, and any warning."""
        notes = [] if self.mdp is None else left_out_by_learners(self.mdp)
        if self._references.is_unstable:
            notes.append(UNSTABLE)
        if self._references.why_missing:
            notes.append(self._references.why_missing)
        return notes

    @property
    def best_fit(self) -> Reference | None:
        """For prediction with features, the values with the least weighted error, if known."""
        return self._references.best_fit

    @property
    def fixed_point(self) -> Reference | None:
        """For prediction with features, the values at which TD settles, if known.

        It is for the learner's λ or n. For Monte Carlo, which goes to `best_fit`, it is TD(0)'s.
        """
        return self._references.fixed_point

    @property
    def weighted_error(self) -> float | None:
        """The last of the history's `weighted_errors`, averaged over the runs, if known."""
        return _final_mean(self.history.weighted_errors)

    @property
    def policy_value(self) -> float | None:
        """The exact value of the final policy from the start, averaged over the runs, if known."""
        return _final_mean(self.history.policy_values)

    @property
    def error(self) -> float | None:
        """The root mean square error of the final values, averaged over the runs, if known."""
        return _final_mean(self.history.errors)

    def value(self, state: object) -> float:
        """Return the learned value of a state, or of an observation."""
        if self._function is None:
            return float(self.values[self.states.index(state)])
        if self.q_values is None:
            return float(self._function.estimates(state)[0])
        return max(self.q(state).values())

    def action(self, state: object, time: int = 0) -> Any:
        """Return the policy's action in a state. `time` matters only under a horizon."""
        if self.mdp is not None:
            return self.policy.action(state, time)
        if isinstance(self.policy, str):
            raise input_error(f"the policy is {self.policy}, so it has no single action")
        return self.policy(state) if callable(self.policy) else self.policy[state]

    def choices(self, state: object, time: int = 0) -> dict[str, Any] | None:
        """Return what the action in a state chooses at a `time`, as `Policy.choices` does."""
        return {} if self.mdp is None else self.policy.choices(state, time)

    def q(self, state: object) -> dict[Any, float]:
        """Return the learned Q value of each of a state's legal actions."""
        if self.q_values is None:
            raise input_error(f"{self.method} learns no Q values", remedy="Use value(state).")
        if self._function is not None:
            return self._function.by_action(state)
        return self.q_at(self.states.index(state))

    def q_at(self, index: int) -> dict[Any, float]:
        """Return `q` for the state at this index of `states`."""
        assert self.q_values is not None
        if self.mdp is None:
            first, end = self._layout.pairs_of(index)
        else:
            first, end = self.mdp.state_offsets[index : index + 2]
        pairs = zip(self._pair_actions[first:end], self.q_values[first:end].tolist(), strict=True)
        return {action: q for action, q in pairs if not np.isnan(q)}

    def state_table(
        self, with_q: bool, most: int | None = None, style: Style = "file"
    ) -> StateTable:
        """Return the first `most` states or all, in a `style`, and `with_q` values or not."""
        exact = {} if self.exact is None else {"exact_value": self.exact.values}
        timed = self.at_own_times or self
        own = None if timed.times is None else OwnTimes(timed.times, timed.values, timed.policy)
        q = self.q_values if with_q else None
        return StateTable(self.policy, self.values, exact, own, None, q, most, style)

    def flat_table(self, most: int | None = None) -> Batch:
        """Return a table's row for each of the first `most` states, or for all.

        Where observations are not listed, the rows are the features, with their weights.
        """
        if self.mdp is not None:
            return self.state_table(True, most, "python").flat_table()
        if self._function is not None:
            return Batch.of(islice(self._weight_records(), most))
        rows = zip(self.states, self.values[:most].tolist(), strict=False)
        return Batch.of({"state": state, "value": value} for state, value in rows)

    def _weight_records(self) -> Iterator[dict[str, Any]]:
        assert self.weights is not None
        labels = [{"action": action} for action in self.weight_rows] or [{}]
        for label, weights in zip(labels, np.atleast_2d(self.weights), strict=True):
            for name, weight in zip(self.feature_names, weights.tolist(), strict=True):
                yield {**label, "feature": name, "weight": weight}

    def __repr__(self) -> str:
        facts = [self.method, counted(len(self.history), "episode")]
        if self.runs > 1:
            facts.append(counted(self.runs, "run"))
        if self.policy_value is not None:
            facts.append(f"policy_value={self.policy_value:.6g}")
        if self.error is not None:
            facts.append(f"error={self.error:.6g}")
        return f"<Learning: {', '.join(facts)}>"


def left_out_by_learners(mdp: MDP) -> list[str]:
    """Return a sentence for each part of the model that changes its optimum, and is not learned."""
    question, notes = mdp.question, []
    if question.constraints:
        names = listing(each.name for each in question.constraints)
        notes.append(f"learners ignore constraints ({names}), and are scored without them")
    if question.logit is not None:
        notes.append("learners ignore the shocks of logit, and are scored without them")
    if is_mostly_idle(mdp):
        notes.append("nearly all events change nothing, so learners see few of the others")
    return notes


def _final_mean(scores: Array) -> float | None:
    """Return the mean over the runs of the score at the last checkpoint, or None for NaN."""
    mean = statistics.mean(scores[:, -1])
    return None if np.isnan(mean) else float(mean)
