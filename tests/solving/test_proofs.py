"""The proofs trust nothing: whatever they are fed, their bounds cover the exact values."""

import contextlib
import decimal
import math
import random
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from operator import le

import numpy as np
import pytest
from exact import Model
from models import random_listed

import mdpkit
from mdpkit.solvers.linear.proper import make_proper
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Backup
from mdpkit.solvers.operators.components import EndComponentProblem
from mdpkit.solvers.operators.of_models import operator_of
from mdpkit.solvers.precise.answers import precise_values
from mdpkit.solvers.precise.operator import PreciseOperator, decimals, with_digits
from mdpkit.solvers.precise.proof import Bracket
from mdpkit.solvers.proofs.floor import rows_keeping, states_keeping
from mdpkit.solvers.proofs.gain import prove_gain
from mdpkit.solvers.proofs.gth_certificate import certify_by_gth
from mdpkit.solvers.proofs.horizon import bounded_stages
from mdpkit.solvers.proofs.margin import Estimate, MarginProof
from mdpkit.solvers.proofs.proportional import prove_in_proportion
from mdpkit.solvers.proofs.residual import ResidualBounds

MIXED, LOSSES = [0, 1, -1, 2.5, 0.1, -7], [-1, -2, -0.3]


def covers(values, errors, truth):
    return all(
        error == math.inf or value == exact or abs(Fraction(value) - exact) <= error
        for value, error, exact in zip(values, errors, truth, strict=True)
    )


def wrong_values(truth, rng):
    """From nearly right to absurd, also in the terminal states."""
    right = np.array(truth, float)
    yield from (right + size * rng.normal(size=len(right)) for size in (0, 1e-13, 1e-3, 1, 1e9))
    yield from (right + 5, np.zeros(len(right)))


def any_policy(operator, rng):
    ranks = rng.integers(np.maximum(operator.row_counts, 1))
    return np.where(operator.nonterminal, operator.offsets[:-1] + ranks, -1)


def totals(model, policy=None):
    limits = model.best_limits() if policy is None else model.limits(policy)
    return [low for low, _ in limits]


@cache
def problems():
    """Discounted problems, and shortest-path ones, with the exact values of any policy."""
    found = []
    for seed in range(40):
        model = Model(random_listed(seed, [MIXED, LOSSES][seed % 2], discount=0.9))
        found.append((model, model.best_discounted(), model.discounted))
    for seed in range(120):
        model = Model(random_listed(seed, LOSSES, discount=1))
        best = totals(model)
        if max(map(abs, best)) < math.inf:
            found.append((model, best, partial(totals, model)))
    return found


@pytest.mark.parametrize("sign", [1, -1])
def test_a_proportional_bound_covers_wrong_values(sign):
    rng, n_proved = np.random.default_rng(0), 0
    for seed in range(60):
        model = Model(random_listed(seed, [sign * loss for loss in LOSSES], discount=1))
        best = totals(model)
        if max(map(abs, best)) == math.inf:
            continue
        scaled = [share * np.array(best, float) for share in (0.8, 1.2)]
        for values in (*wrong_values(best, rng), *scaled):
            if proved := prove_in_proportion(operator_of(model.mdp), values):
                assert covers(proved.values, proved.errors, best)
                assert covers(proved.values, proved.errors, totals(model, proved.policy_rows))
                n_proved += 1
    assert n_proved >= 20


def test_residual_bounds_cover_wrong_values_and_policies():
    rng, finite = np.random.default_rng(0), 0
    for model, best, earned in problems():
        operator = operator_of(model.mdp)
        for values in wrong_values(best, rng):
            for policy in (None, any_policy(operator, rng)):
                with np.errstate(all="ignore"):
                    proved = ResidualBounds(operator).prove(values, policy)
                assert covers(proved.values, proved.errors, best)
                if np.isfinite(proved.errors).all():
                    assert covers(proved.values, proved.errors, earned(proved.policy_rows))
                    finite += 1
    assert finite > 500


def test_only_a_true_margin_is_accepted():
    rng, outcomes = np.random.default_rng(1), []
    for model, best, earned in problems():
        operator = operator_of(model.mdp)
        for values in wrong_values(best, rng):
            estimate = Estimate.at(operator, values).corrected(1e-6 * rng.normal(size=model.n))
            proof = MarginProof(estimate)
            wrong_policy = MarginProof(estimate, any_policy(operator, rng))
            for size in (-1, 0, 1e-7, 1e-2, 100, 1e12):
                margin = size * operator.nonterminal * rng.uniform(1, 1.05, model.n)
                for proved in (proof.prove(margin), wrong_policy.prove(margin)):
                    outcomes.append(proved is not None)
                    if proved is not None:
                        assert covers(proved.values, proved.errors, best)
                        assert covers(proved.values, proved.errors, earned(proved.policy_rows))
    assert 500 < sum(outcomes) < len(outcomes) - 500


def test_elimination_proves_the_values_of_any_policy_that_stops():
    rng = np.random.default_rng(2)
    for model, _, earned in problems():
        operator = operator_of(model.mdp)
        if operator.n_rows:
            rows = make_proper(operator, any_policy(operator, rng)).policy_rows
            proved = certify_by_gth(operator.restricted(rows))
            assert proved.errors.max() < 1e-9
            assert covers(proved.values, proved.errors, earned(rows))


def test_a_bracket_in_decimals_holds_only_if_it_is_true():
    rng, outcomes = np.random.default_rng(3), []
    for model, best, earned in problems():
        operator = operator_of(model.mdp)
        if not operator.n_rows:
            continue
        centre = np.array(best, float)
        with decimal.localcontext(with_digits(60)):
            precise = PreciseOperator(operator, 1 - decimal.Decimal(operator.discount))
            for rows in (operator.backup(centre).greedy_rows, any_policy(operator, rng)):
                for _ in range(4):
                    widths = rng.uniform(-0.1, 1, (2, 1)) * operator.nonterminal
                    floor, ceiling = decimals(centre - widths[0]), decimals(centre + widths[1])
                    outcomes.append(Bracket(floor, ceiling, rows).holds(precise))
                    if outcomes[-1]:
                        assert all(map(le, best, map(Fraction, ceiling)))
                        assert all(map(le, map(Fraction, floor), earned(rows)))
    assert 50 < sum(outcomes) < len(outcomes) - 50


def test_decimals_prove_the_optimum_from_any_policy():
    rng = np.random.default_rng(2)
    for model, best, earned in problems():
        operator = operator_of(model.mdp)
        if operator.n_rows:
            proved = precise_values(operator, any_policy(operator, rng), 1e-9, Monitor())
            assert proved.errors.max() < 1e-9
            assert covers(proved.values, proved.errors, best)
            assert covers(proved.values, proved.errors, earned(proved.policy_rows))


def test_a_floor_is_kept_only_by_a_policy_that_earns_it():
    rng, kept = np.random.default_rng(3), 0
    for seed in range(100):
        model = Model(random_listed(seed, MIXED, stops=False, discount=0.9))
        operator = operator_of(model.mdp)
        policy = any_policy(operator, rng)
        earned = model.discounted(policy)
        for floor in wrong_values(model.best_discounted(), rng):
            floor = floor - 3
            quick, exact = (f(operator, floor, policy) for f in (states_keeping, rows_keeping))
            if quick.all() or exact.all():
                assert all(own >= low for own, low in zip(earned, floor, strict=True))
                kept += 1
    assert kept > 50


def test_gain_bounds_cover_wrong_values_and_policies():
    rng, tried = np.random.default_rng(4), 0
    for seed in range(150):
        model = Model(random_listed(seed, MIXED, stops=False, average=True))
        operator = operator_of(model.mdp)
        components = operator.graph.end_components()
        if components.count > 1 or not components.inside.all():
            continue
        problem, best = EndComponentProblem.of(operator, components), model.best_average()
        for values in [*wrong_values([bias for _, bias in best], rng), np.full(model.n, np.nan)]:
            for policy in (None, any_policy(operator, rng)):
                bounds = prove_gain(problem, values, policy)
                least = min(gain for gain, _ in model.average(bounds.policy_rows))
                assert bounds.low[0] <= least <= best[0][0] <= bounds.high[0]
                tried += 1
    assert tried > 500


@pytest.mark.parametrize("by_state", [False, True])
def test_horizon_bounds_cover_a_wrong_schedule(by_state):
    rng = np.random.default_rng(5)
    for seed in range(60):
        mdp = random_listed(seed, MIXED, horizon=4, discount=[1, 0.9][seed % 2])
        operator, schedule = operator_of(mdp), {}

        def choose(stage):
            with pytest.raises(ValueError, match="read-only"):
                stage.values[:] = 0
            return any_policy(stage.operator, rng)

        same = lambda _, operator=operator: operator  # noqa: E731
        for stage, rows in bounded_stages(same, 4, mdp.horizon_values, choose, by_state=by_state):
            schedule[stage.time] = rows
        errors = np.broadcast_to(stage.errors, mdp.n_states)
        assert covers(stage.values, errors, Model(mdp).finite())
        assert covers(stage.values, errors, Model(mdp).finite(schedule.get))


def test_a_row_of_another_state_is_no_policy():
    operator = operator_of(mdpkit.load("forest"))
    with pytest.raises(ValueError, match="one of its own rows"):
        ResidualBounds(operator).prove(np.zeros(3), np.zeros(3, int))


@dataclass(frozen=True)
class Faulty(mdpkit.Method):
    """Value iteration with one of several slips."""

    name = "faulty"
    criteria = ("discounted", "total", "average")

    slip: str

    def propose(self, operator, start, options, monitor):
        values = start.copy()
        while True:
            backup = operator.backup(values)
            if self.slip == "overwrites its input":
                values[:] = backup.new_values
            elif self.slip == "claims no residual":
                backup = Backup(values, values, operator.offsets[:-1])
            elif self.slip == "changes the problem":
                for array in (operator.rewards, operator.terminal_values, operator.matrix.data):
                    with contextlib.suppress(ValueError):
                        array[:] = 0
                operator.matrix.data = operator.matrix.data / 2
            yield mdpkit.Proposal.after(backup)
            if self.slip == "scribbles and ends":
                values[:] = 1e3
                return
            if self.slip == "has another fixed point":
                values = backup.new_values / 2 + 1
            elif self.slip == "changes the problem":
                values = backup.new_values

    def propose_relative(self, problem, start, options, monitor):
        return self.propose(problem.operator, start, options, monitor)


SLIPS = [
    "overwrites its input",
    "claims no residual",
    "changes the problem",
    "scribbles and ends",
    "has another fixed point",
]


@dataclass(frozen=True, eq=False)
class Buffered(mdpkit.Method):
    """Makes two backups in a buffer, which it then lends to the search for a correction."""

    name = "buffered"

    buffer: np.ndarray
    backups: int = 2

    def propose(self, operator, start, options, monitor):
        self.buffer[:] = start
        for _ in range(self.backups):
            self.buffer[:] = operator.backup(self.buffer).new_values
            yield mdpkit.Proposal(self.buffer, follow_up=Buffered(self.buffer, 1000))


def test_a_buffer_that_is_used_again_cannot_change_what_was_proved():
    solution = mdpkit.solve(mdpkit.load("forest"), Buffered(np.zeros(3)))
    assert abs(solution.values[0] - 26.244) <= solution.errors[0] + 1e-13 < 1e-6


def test_a_gain_near_the_largest_float():
    mdp = mdpkit.from_arrays([[[1.0]]], [5e307], average=True)
    assert mdpkit.solve(mdp).values[0] == 5e307


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_cannot_prove_a_wrong_value_for_the_forest(slip):
    """Without any limit, too: a method that gets nowhere must not run for ever."""
    try:
        solution = mdpkit.solve(mdpkit.load("forest"), Faulty(slip))
    except mdpkit.ConvergenceError as error:
        solution = error.result
    assert abs(solution.values[0] - 26.244) <= solution.errors[0] + 1e-13 < math.inf


def model_for(criterion, seed):
    if criterion == "discounted":
        return random_listed(seed, MIXED, discount=0.9)
    if criterion == "total":
        return random_listed(seed, random.Random(seed).choice([LOSSES, [0, -1]]), discount=1)
    return random_listed(seed, MIXED, stops=False, average=True)


@cache
def truth_for(criterion, seed):
    """This builds a model of its own, which no faulty method has had the chance to change."""
    model = Model(model_for(criterion, seed))
    if criterion == "average":
        return [gain for gain, _ in model.best_average()]
    return model.best_discounted() if criterion == "discounted" else totals(model)


@pytest.mark.parametrize("slip", SLIPS)
@pytest.mark.parametrize("criterion", ["discounted", "total", "average"])
def test_a_faulty_method_cannot_make_a_bound_false(criterion, slip):
    bounded = 0
    for seed in range(40):
        mdp, truth = model_for(criterion, seed), truth_for(criterion, seed)
        try:
            solution = mdpkit.solve(mdp, Faulty(slip), max_iterations=30, time_limit=0.1)
        except mdpkit.ConvergenceError as error:
            solution = error.result
        assert covers(mdp.sign * solution.values, solution.errors, truth)
        bounded += solution.error_bound < math.inf
    assert bounded > 10
