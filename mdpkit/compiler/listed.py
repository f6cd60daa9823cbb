"""Compiling the listed form: a row for each outcome."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from mdpkit.arrays import Array, csr, offsets_of
from mdpkit.compiler import common
from mdpkit.errors import MOST_PROBLEMS, ROOT, KeyPath, Problems, Site
from mdpkit.expressions.distributions import probabilities
from mdpkit.expressions.evaluate import evaluate
from mdpkit.expressions.frame import Frame
from mdpkit.expressions.scope import Scope, Written
from mdpkit.expressions.values import reals
from mdpkit.limits import Limits
from mdpkit.model.criterion import Criterion, Objective
from mdpkit.model.mdp import MDP, ONLY_ACTION
from mdpkit.model.policy_tables import policy_from_table
from mdpkit.model.probability import SUM_REMEDY, normalise, sums_to_one, without_noise
from mdpkit.model.states import NamedStates
from mdpkit.spec.schema import Row, Spec
from mdpkit.text import nearest, quote, suggest

_ROWS = ROOT / "transitions"


class _Names:
    """Names in order of first mention, or else those of a list that rules out all others."""

    def __init__(self, kind: str, fixed: list[str | int] | None, problems: Problems) -> None:
        self.kind = kind
        self.indices: dict[str, int] = {}
        self.first_mentions: list[KeyPath] = []
        self._problems = problems
        self._is_fixed = False
        for position, name in enumerate(fixed or ()):
            if str(name) in self.indices:
                problems.add(f"the {kind} {quote(name)} is listed twice", Site((f"{kind}s", position)))
            self.mention(name, (f"{kind}s", position))
        self._is_fixed = fixed is not None

    def mention(self, name: str | int, path: KeyPath) -> int:
        text = str(name)
        index = self.indices.get(text)
        if index is not None:
            return index
        if self._is_fixed:
            return self.find(text, Site(path))
        self.first_mentions.append(path)
        return self.indices.setdefault(text, len(self.indices))

    def find(self, name: object, site: Site) -> int:
        if (index := self.indices.get(str(name), -1)) < 0:
            among = f" in `{self.kind}s`" if self._is_fixed else ""
            self._problems.add(f"there is no {self.kind} {quote(name)}{among}", site, suggest(name, self.indices))
        return index


@dataclass
class _Outcomes:
    """Parallel lists. An outcome of probability 0 keeps its place, so that its action exists."""

    rows: list[int] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)
    actions: list[int] = field(default_factory=list)
    targets: list[int] = field(default_factory=list)
    chances: list[float] = field(default_factory=list)
    payoffs: list[float] = field(default_factory=list)


def compile_listed(spec: Spec, limits: Limits) -> MDP:
    return _Listing(spec, limits).compiled()


class _Listing:
    def __init__(self, spec: Spec, limits: Limits) -> None:
        self.spec, self.limits = spec, limits
        self.rows = spec.transitions or []
        self.problems = Problems()
        self.scope = Scope(limits)
        self.states = _Names("state", spec.states, self.problems)
        self.actions = _Names("action", spec.actions if isinstance(spec.actions, list) else None, self.problems)
        self.has_actions = any(row.action is not None for row in self.rows)
        self.terminal = spec.terminal if isinstance(spec.terminal, list) else []
        self._numbers: dict[tuple[Written, bool], float] = {}
        self._states_with_bad_rows: set[str] = set()

    def compiled(self) -> MDP:
        spec, problems = self.spec, self.problems
        self._check_shapes()
        common.define_constants(spec, self.scope, problems)
        common.check_lets(spec.let, self.scope, problems)
        criterion: Criterion = Criterion()
        objective: Objective = "reward"
        with problems.gathering():
            criterion = common.criterion_of(spec, self.scope)
        with problems.gathering():
            objective = common.objective_of(self._first_with("reward"), self._first_with("cost"))
        sign = -1.0 if objective == "cost" else 1.0
        outcomes = self._read_rows()
        stops = [self.states.mention(name, ("terminal", k)) for k, name in enumerate(self.terminal)]
        names = list(self.states.indices)
        self.limits.check_states(len(names), _ROWS.key)
        if not names and not problems:
            problems.add("the model has no states", _ROWS, "Add a row under `transitions`.")
        is_terminal = np.isin(np.arange(len(names)), stops)
        actions = tuple(self.actions.indices) if self.has_actions else (ONLY_ACTION,)
        pairs, matrix, rewards = self._assemble(outcomes, names, actions)
        counts = np.bincount(pairs // len(actions), minlength=len(names))
        self._check_dead_ends(~is_terminal & (counts == 0), names)
        terminal_values = self._by_state("terminal_value", is_terminal, np.zeros(len(names)))
        horizon_values = self._by_state("horizon_value", ~is_terminal, terminal_values)
        initial, policies = self._initial(), self._policy_tables()
        problems.raise_if_any()
        used = set((pairs % len(actions)).tolist())
        idle = [f"the action {name} is never available" for k, name in enumerate(actions) if k not in used]
        mdp = MDP(
            states=NamedStates(names),
            actions=actions,
            state_offsets=offsets_of(counts),
            pair_actions=(pairs % len(actions)).astype(np.int32),
            factors=(matrix,),
            rewards=sign * rewards + 0.0,
            criterion=criterion,
            terminal_values=sign * terminal_values + 0.0,
            horizon_values=sign * horizon_values + 0.0,
            objective=objective,
            initial=initial,
            has_actions=self.has_actions,
            name=spec.name,
            description=spec.description,
            policies=policies,
            remarks=(*common.unused_names(self.scope), *(idle if self.has_actions else ())),
            limits=self.limits,
        )
        for make in policies.values():
            with problems.gathering():
                make(mdp)
        problems.raise_if_any()
        return mdp

    def _check_shapes(self) -> None:
        spec, problems = self.spec, self.problems
        common.refuse_keys(spec, ("variables", "where", "then"), "listed", problems)
        if isinstance(spec.actions, dict):
            problems.add("with `transitions`, actions must be a list of names", (ROOT / "actions").key)
        if spec.terminal is not None and not isinstance(spec.terminal, list):
            problems.add("terminal must be a list of states", ROOT / "terminal", f"Write [{spec.terminal!r}].")

    def _first_with(self, key: str) -> Site | None:
        return next((_ROWS / k / key for k, row in enumerate(self.rows) if getattr(row, key) is not None), None)

    def _number(self, written: Written, path: KeyPath, is_chance: bool = False, row: Row | None = None) -> float:
        """A constant's value, or NaN once its mistake is noted."""
        if not isinstance(written, str) and (not is_chance or 0 <= written <= 1):
            return float(written)
        if (written, is_chance) not in self._numbers:
            found = Problems()
            self._numbers[written, is_chance] = np.nan
            with found.gathering():
                node = self.scope.resolve(written, Site(path))
                value = evaluate(node, Frame(1, {}), probabilities if is_chance else reals)
                self._numbers[written, is_chance] = float(value[0])
            self.problems.extend(found.with_witness(self._witness(row.source, row.action) if row else ""))
        return self._numbers[written, is_chance]

    def _witness(self, state: object, action: object) -> str:
        return f"in state {state}" + (f", action {action}" if self.has_actions and action is not None else "")

    def _read_rows(self) -> _Outcomes:
        outcomes, stops = _Outcomes(), set(map(str, self.terminal))
        mention = self.states.mention
        for index, row in enumerate(self.rows):
            path = ("transitions", index)
            if row.action is None and self.has_actions:
                remedy = "Give every row an action, or none for a Markov reward process."
                self.problems.add("this row has no action, while others have", Site(path), remedy)
                self._states_with_bad_rows.update(str(name) for name, _ in self._sources(row, path))
                continue
            chances = self._chances(row, path)
            key, written = common.payoff_of(row)
            happens = any(chance for _, chance, _ in chances)
            payoff = self._number(written, (*path, key), row=row) if written and happens else 0.0
            sources = self._sources(row, path)
            self.limits.check_transitions(len(outcomes.rows) + len(sources) * len(chances), _ROWS.key)
            states = [(str(name), mention(name, where)) for name, where in sources]
            targets = [mention(name, where) if chance else 0 for name, chance, where in chances]
            for name, source in states:
                if name in stops:
                    if payoff or any(chance and str(to) != name for to, chance, _ in chances):
                        remedy = "It has no actions. Remove the row, or take the state out of `terminal`."
                        self.problems.add(f"this row leaves the terminal state {quote(name)}", Site(path), remedy)
                    continue
                action = 0 if row.action is None else self.actions.mention(row.action, (*path, "action"))
                for target, (_, chance, _) in zip(targets, chances, strict=True):
                    outcomes.rows.append(index)
                    outcomes.sources.append(source)
                    outcomes.actions.append(action)
                    outcomes.targets.append(target)
                    outcomes.chances.append(chance)
                    outcomes.payoffs.append(payoff)
        return outcomes

    def _sources(self, row: Row, path: KeyPath) -> list[tuple[str | int, KeyPath]]:
        if isinstance(row.source, list):
            return [(name, (*path, "from", k)) for k, name in enumerate(row.source)]
        return [(row.source, (*path, "from"))]

    def _chances(self, row: Row, path: KeyPath) -> list[tuple[str | int, float, KeyPath]]:
        if not isinstance(row.to, dict):
            chance = (
                1.0 if row.probability is None else self._number(row.probability, (*path, "probability"), True, row)
            )
            return [(row.to, chance, (*path, "to"))]
        if row.probability is not None:
            message = "a row whose `to` is a table of probabilities cannot have its own `probability`"
            self.problems.add(message, Site((*path, "probability")).key, "Multiply it into the table.")
        table = [(to, self._number(p, (*path, "to", to), True, row), (*path, "to", to)) for to, p in row.to.items()]
        return list(table) or [("", 0.0, path)]

    def _assemble(self, outcomes: _Outcomes, names: list[str], actions: tuple[str, ...]) -> tuple[Array, Any, Array]:
        """Each pair as `state * len(actions) + action`, with its row of the matrix and its mean payoff."""
        sources, chosen, targets = (
            np.array(x, np.int64) for x in (outcomes.sources, outcomes.actions, outcomes.targets)
        )
        known = np.flatnonzero((sources >= 0) & (chosen >= 0))
        self._states_with_bad_rows.update(names[state] for state in sources[(sources >= 0) & (chosen < 0)])
        chances, payoffs = np.array(outcomes.chances)[known], np.array(outcomes.payoffs)[known]
        pairs, first, rows = np.unique(
            sources[known] * len(actions) + chosen[known], return_index=True, return_inverse=True
        )
        sums = np.bincount(rows, chances, len(pairs))
        for pair in np.flatnonzero(~sums_to_one(sums) & ~np.isnan(sums))[:MOST_PROBLEMS]:
            state, action = divmod(int(pairs[pair]), len(actions))
            witness = self._witness(names[state], actions[action])
            site = _ROWS / outcomes.rows[known[first[pair]]]
            self.problems.add(f"the probabilities sum to {sums[pair]:.10g}, not 1", site, SUM_REMEDY, witness)
        if self.problems:
            return pairs, None, sums
        with np.errstate(all="ignore"):
            shares = chances / sums[rows]
            means = without_noise(*(np.bincount(rows, shares * x, len(pairs)) for x in (payoffs, np.abs(payoffs))))
        # A payoff that is the same for every outcome is kept to the last bit.
        varies = np.bincount(rows, payoffs != payoffs[first][rows], len(pairs)) > 0
        matrix = coo_array((shares, (rows, targets)), shape=(len(pairs), len(names))).tocsr()
        matrix.eliminate_zeros()
        normalise(matrix.data, matrix.indptr)
        matrix = csr(matrix.data, matrix.indices, matrix.indptr, len(names))
        return pairs, matrix, np.where(varies, means, payoffs[first])

    def _check_dead_ends(self, dead: Array, names: list[str]) -> None:
        for state in np.flatnonzero(dead)[:MOST_PROBLEMS]:
            name = names[state]
            if name not in self._states_with_bad_rows:
                remedy = "Add a row from it, or list it under `terminal`."
                if (match := nearest(name, (other for other in names if other != name))) and not name.isdigit():
                    remedy = f"Did you mean {quote(match)}? If not, add a row from it, or list it under `terminal`."
                site = Site(self.states.first_mentions[state])
                self.problems.add(f"the state {quote(name)} has no action, and is not terminal", site, remedy)

    def _by_state(self, key: str, applies: Array, elsewhere: Array) -> Array:
        written, values = getattr(self.spec, key), elsewhere.copy()
        if written is not None and not isinstance(written, dict):
            values[applies] = self._number(written, (key,))
        for name, entry in written.items() if isinstance(written, dict) else ():
            state, value = self.states.find(name, Site((key, name)).key), self._number(entry, (key, name))
            if state >= 0 and applies[state]:
                values[state] = value
            elif state >= 0 and value != values[state]:
                cause = "is not terminal" if key == "terminal_value" else "is terminal, and keeps its terminal_value"
                self.problems.add(f"{key} would be ignored: the state {quote(name)} {cause}", Site((key, name)).key)
        return values

    def _initial(self) -> Array | None:
        written, site = self.spec.initial, ROOT / "initial"
        if written is None:
            return None
        weights = np.zeros(len(self.states.indices) + 1)
        if isinstance(written, dict):
            for name, entry in written.items():
                if chance := self._number(entry, ("initial", name), True):
                    weights[self.states.find(name, (site / name).key)] += chance
        else:
            weights[self.states.find(written, site)] = 1.0
        total = weights.sum()
        if not sums_to_one(total) and not np.isnan(total):
            self.problems.add(f"the initial probabilities sum to {total:.10g}, not 1", site, SUM_REMEDY)
        return weights[:-1] / (total or 1.0)

    def _policy_tables(self) -> dict[str, Any]:
        def entries(table: Mapping[str, Any], path: KeyPath) -> Iterable[tuple[str, Any]]:
            for state, choice in table.items():
                if isinstance(choice, dict):
                    choice = {a: self._number(p, (*path, state, a), True) for a, p in choice.items()}
                yield state, choice

        policies = {}
        for name, table in self.spec.policies.items():
            site = ROOT / "policies" / name
            if isinstance(table, str):
                self.problems.add("in the listed form, a policy is a table from state to action", site)
            else:
                policies[name] = partial(policy_from_table, entries=list(entries(table, site.path)), site=site)
        return policies
