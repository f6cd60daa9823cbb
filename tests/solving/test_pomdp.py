"""The bounds of a POMDP against a whole belief tree, and its controller against linear algebra."""

import itertools
import pickle
import random
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from models import compiled, refusal

import mdpkit
from mdpkit.base.clock import Clock, OutOfTime
from mdpkit.solvers.beliefs import proof, running
from mdpkit.solvers.beliefs.dynamics import lay_out
from mdpkit.solvers.beliefs.search import Search
from mdpkit.solvers.beliefs.solve import solve_pomdp
from mdpkit.solvers.beliefs.store import ROWS

SPLITS = [[8], [8], [4, 4], [1, 7], [2, 2, 4], [3, 5]]


class Random:
    """A small model in eighths, whose observations depend on the whole transition."""

    def __init__(self, seed, *, shows_state=False, **keys):
        rng = random.Random(seed)
        self.n, self.keys = rng.randint(2, 5), keys
        self.terminal = {s: rng.randint(-4, 4) for s in range(2, self.n) if rng.random() < 0.2}
        self.final = {s: self.terminal.get(s, rng.randint(-2, 2)) for s in range(self.n)}
        self.payoff = rng.choice(["reward", "cost"])
        self.sign = 1 if self.payoff == "reward" else -1
        self.actions = "abc"[: rng.randint(2, 3)]
        self.outcomes = {}
        for s, a in itertools.product(range(self.n), self.actions):
            targets = [(k, rng.randrange(self.n), rng.randint(-5, 5)) for k in rng.choice(SPLITS)]
            self.outcomes[s, a] = [
                (Fraction(k * j, 64), t, f"s{t}" if shows_state else rng.choice("xyz"), r)
                for k, t, r in targets
                for j in rng.choice(SPLITS)
            ]
        starts = [(rng.randrange(self.n), k) for k in ([8] if shows_state else rng.choice(SPLITS))]
        self.start = tuple(Fraction(sum(k for t, k in starts if t == s), 8) for s in range(self.n))
        self.discount = Fraction(keys.get("discount", 1))

    def load(self):
        rows = [
            {
                "from": s,
                "action": a,
                "to": t,
                "probability": float(p),
                "observation": o,
                self.payoff: r,
            }
            for (s, a), outcomes in self.outcomes.items()
            for p, t, o, r in outcomes
            if s not in self.terminal
        ]
        spec = {"states": list(range(self.n)), "transitions": rows, **self.keys}
        spec["initial"] = {str(s): float(p) for s, p in enumerate(self.start) if p}
        if self.terminal:
            spec["terminal"] = list(self.terminal)
            spec["terminal_value"] = {str(s): value for s, value in self.terminal.items()}
        if "horizon" in self.keys:
            spec["horizon_value"] = {
                str(s): v for s, v in self.final.items() if s not in self.terminal
            }
        return mdpkit.from_spec(spec)

    def best(self, horizon):
        """The exact optimum, by the whole tree of beliefs, which are left unnormalised."""

        @cache
        def value(belief, left):
            if not left:
                return self.sign * sum(p * self.final[s] for s, p in enumerate(belief))
            stopped = self.sign * sum(belief[s] * v for s, v in self.terminal.items())
            return stopped + max(q(belief, a, left) for a in self.actions)

        def q(belief, action, left):
            total, after = 0, {}
            for s, weight in enumerate(belief):
                for p, t, o, r in (
                    self.outcomes[s, action] if weight and s not in self.terminal else []
                ):
                    total += self.sign * weight * p * r
                    after.setdefault(o, [0] * self.n)[t] += weight * p
            return total + self.discount * sum(value(tuple(b), left - 1) for b in after.values())

        return self.sign * value(self.start, horizon)

    def earned(self, controller):
        """What a controller earns, as a Markov chain on its nodes and the states."""
        size = len(controller) * self.n
        matrix, rewards, final = np.zeros((size, size)), np.zeros(size), np.zeros(size)
        for node, s in itertools.product(range(len(controller)), range(self.n)):
            row = node * self.n + s
            final[row] = self.final[s]
            if s in self.terminal:
                rewards[row] = self.terminal[s]
                continue
            for p, t, o, r in self.outcomes[s, controller.action(node)]:
                rewards[row] += float(p) * r
                matrix[row, controller.next(node, o) * self.n + t] += float(self.discount * p)
        if "horizon" in self.keys:
            for _ in range(self.keys["horizon"]):
                final = rewards + matrix @ final
        else:
            final = np.linalg.solve(np.eye(size) - matrix, rewards)
        return float(np.array(self.start, float) @ final[: self.n])


def solved(pomdp, **options):
    try:
        return solve_pomdp(pomdp, **options)
    except mdpkit.ConvergenceError as missed:
        return missed.result


def assert_earns(model, solution):
    earned = model.earned(solution.controller)
    assert model.sign * (earned - solution.initial_value) >= -1e-12
    assert solution.lower - 1e-12 <= earned <= solution.upper + 1e-12


@pytest.fixture(scope="module", autouse=True)
def compiled_kernels():
    """Once one solve has loaded them, all others use them."""
    solved(mdpkit.load("rock-sample"), max_iterations=6)


@pytest.mark.parametrize("seed", range(120))
def test_the_bounds_hold_the_exact_value_under_a_horizon(seed):
    horizon = 1 + seed % 4
    model = Random(seed, horizon=horizon, discount=[1, 0.75, 0.5][seed % 3])
    pomdp, exact = model.load(), model.best(horizon)
    for options in ({"tolerance": 1e-9}, {"max_iterations": 1}):
        solution = solved(pomdp, **options)
        assert Fraction(solution.lower) <= exact <= Fraction(solution.upper)
        assert solution.converged or "max_iterations" in options
        assert_earns(model, solution)
    assert solution.value(pomdp.initial) == pytest.approx(solution.initial_value)


@pytest.mark.parametrize("seed", range(60))
def test_the_controller_earns_its_bound_under_a_discount(seed):
    model = Random(seed, discount=[0.9, 0.99, 0.5, 0][seed % 4])
    assert_earns(model, solved(model.load(), max_iterations=1 + seed % 5))


@pytest.mark.parametrize("seed", range(20))
def test_a_small_discount_is_nearly_a_short_horizon(seed):
    """After four steps at the discount 1/32, what is left is at most 10 / 32^4."""
    model = Random(seed, discount=1 / 32)
    solution = solve_pomdp(model.load(), tolerance=1e-9)
    assert solution.initial_value == pytest.approx(float(model.best(4)), abs=10 / 32**4)


@pytest.mark.parametrize("seed", range(30))
def test_observing_the_state_gives_the_value_of_the_mdp(seed):
    pomdp = Random(seed, shows_state=True, **[{"discount": 0.9}, {"horizon": 6}][seed % 2]).load()
    solution = solve_pomdp(pomdp, tolerance=1e-8)
    value = mdpkit.solve(pomdp.mdp).initial_value
    assert solution.initial_value == pytest.approx(value, rel=1e-7, abs=1e-7)
    assert solution.information_cost == pytest.approx((0, 0), abs=1e-6)


def tiger_value(g, p=0.85):
    """Listening until one side leads by two gives three equations, by the lead of the true side."""
    system = [
        [1, -g * p, -g * (1 - p)],
        [-g * (1 - p) - g * g * p, 1, 0],
        [-g * p - g * g * (1 - p), 0, 1],
    ]
    return np.linalg.solve(system, [-1, -1 + g * p * 10, -1 - g * (1 - p) * 100])[0]


def test_the_tiger_listens_until_one_side_leads_by_two():
    tiger, exact = mdpkit.load("tiger"), tiger_value(0.95)
    solution = solve_pomdp(tiger, tolerance=1e-8)
    assert solution.lower <= exact <= solution.upper <= solution.lower + 2e-7
    assert len(solution.controller) == 5 and solution.action([0.85, 0.15]) == "listen"
    assert solution.action([0.97, 0.03]) != solution.action([0.03, 0.97]) != "listen"
    assert solution.information_cost == pytest.approx((200 - exact,) * 2)
    assert pickle.loads(pickle.dumps(solution)).value([0.5, 0.5]) == pytest.approx(exact)


def test_plain_and_compiled_code_give_the_same_result(monkeypatch):
    pomdp = Random(3, discount=0.9).load()
    first = solved(pomdp, max_iterations=4)
    monkeypatch.setattr(running, "_compiled", {})
    monkeypatch.setattr(running, "has_numba", lambda: False)
    second = solved(pomdp, max_iterations=4)
    assert (first.lower, first.upper) == (second.lower, second.upper)
    assert np.array_equal(first.controller.edge_targets, second.controller.edge_targets)


def test_the_proofs_do_not_take_the_search_at_its_word():
    tiger, exact = mdpkit.load("tiger"), 19.3713683749
    layout, run = lay_out(*tiger.in_blocks, 0.95, None), running.Runner(None)
    search = Search(layout, np.full(layout.n_pairs, 200.0), run, lambda work: False)
    while search.gap > 1e-4:
        search.advance(1e-4)
    graph, plans, rng = search.store.graph, search.store.plans, np.random.default_rng(0)
    for noise in (0, 1e-3, 1):
        values = plans.values + noise * rng.random(len(plans.values))
        rows = graph.rows[: graph.used[ROWS]].copy()
        rows["upper"] -= noise * rng.random(len(rows))
        lower = proof.proved_lower(
            layout, run, search.keeper.plans, values, plans.links, search.first_plan
        )
        claims = (graph.nodes, graph.entries), rows, (graph.edges, graph.slots)
        upper = proof.proved_upper(layout, run, *claims, search.start_rows)
        assert lower <= exact <= upper <= lower + 2e-4 + 50 * noise


def test_stopping_early_gives_both_bounds():
    rocks = mdpkit.load("rock-sample")
    with pytest.raises(mdpkit.ConvergenceError, match="limit of 1 iteration") as caught:
        solve_pomdp(rocks, max_iterations=1)
    early, final = caught.value.result, solve_pomdp(rocks)
    assert early.lower <= final.lower <= final.upper <= early.upper and not early.converged
    hurried = solved(rocks, time_limit=0)
    assert hurried.lower <= final.lower <= final.upper <= hurried.upper


@pytest.mark.parametrize("seed", range(40))
def test_an_early_stop_claims_nearly_all_that_its_controller_earns(seed):
    model = Random(seed, **[{"discount": 0.999}, {"horizon": 30}][seed % 2])
    solution = solved(model.load(), tolerance=1e-9, max_iterations=1 + seed % 3)
    unclaimed = abs(model.earned(solution.controller) - solution.initial_value)
    assert unclaimed <= 0.05 * solution.error_bound + 1e-5
    assert type(solution.lower) is type(solution.upper) is float


def test_a_search_without_limits_ends_at_the_same_point_each_time(monkeypatch):
    monkeypatch.setattr("mdpkit.solvers.beliefs.solve._DEFAULT_WORK", 1e6)
    pomdp, results = mdpkit.load("rock-sample"), []
    for _ in range(2):
        with pytest.raises(mdpkit.ConvergenceError, match="a minute's work") as caught:
            solve_pomdp(pomdp, tolerance=1e-9)
        results.append((caught.value.result.lower, caught.value.result.upper))
    assert results[0] == results[1]


@pytest.mark.parametrize("keys", [{"average": True}, {"discount": 1}])
def test_other_criteria_are_refused_by_name(keys):
    with pytest.raises(mdpkit.SpecError, match="average" if "average" in keys else "total"):
        solve_pomdp(mdpkit.load("tiger", **keys))


def test_a_model_with_time():
    """The coin can be seen only at time 1, and a guess pays only at time 2."""
    text = """
    horizon = 3
    initial = "true"
    [variables]
    coin = [0, 1]
    [actions.wait]
    [actions.look]
    when = "time < 2"
    observe = { side = "coin if time == 1 else 0" }
    reward = -1
    [actions.guess]
    choose = { side = [0, 1] }
    reward = "10 * (side == coin) * (time == 2)"
    """
    solution = solve_pomdp(compiled(text), tolerance=1e-9)
    assert solution.initial_value == pytest.approx(9)
    assert solution.action([0.5, 0.5], time=1) == "look"


CONFUSED = """
discount = 0.5
initial = "start"
terminal = ["end"]
transitions = [
  { from = "start", action = "a", to = { one = 0.5, two = 0.5 }, observation = "o" },
  { from = "start", action = "b", to = { two = 0.5, three = 0.5 } , observation = "o" },
  { from = "one", action = "go", to = "left" },
  { from = "two", action = "go", to = "end" },
  { from = "three", action = "go", to = "right" },
  { from = "left", action = "dig", to = "end", reward = 8 },
  { from = "right", action = "fish", to = "end", reward = 16 },
]
"""


def test_states_may_differ_in_their_actions_if_no_history_confuses_them():
    """`one` and `three` can each be confused with `two`, but never with one another."""
    solution = solve_pomdp(compiled(CONFUSED))
    assert solution.initial_value == pytest.approx(0.5 * 16 / 4)
    assert solution.controller.action() == "b"
    message = refusal(CONFUSED.replace("two = 0.5, three", "one = 0.5, three"))
    assert "left" in message and "right" in message and "dig" in message


def test_a_start_that_has_already_stopped():
    text = CONFUSED.replace('initial = "start"', 'initial = "end"\nterminal_value = 3')
    assert solve_pomdp(compiled(text)).initial_value == pytest.approx(3)


def test_a_chance_of_stopping_is_like_a_discount():
    """A run goes on with the chance 0.8 after each step, while the tiger prowls."""
    text = """
    discount = {discount}
    initial = "not gone"
    terminal = "gone"
    [variables]
    tiger = [0, 1]
    gone = [false, true]
    [actions.listen]
    draw = {{ right = "bernoulli(0.95)", moves = "bernoulli(0.1)", ends = "bernoulli({ending})" }}
    observe = {{ heard = "tiger if right else 1 - tiger" }}
    next = {{ tiger = "1 - tiger if moves else tiger", gone = "ends == 1" }}
    reward = -1
    [actions.open]
    choose = {{ door = [0, 1] }}
    draw = {{ anew = "uniform_int(0, 1)", ends = "bernoulli({ending})" }}
    next = {{ tiger = "anew", gone = "ends == 1" }}
    reward = "-20 if door == tiger else 10"
    """
    stopping = solve_pomdp(compiled(text.format(discount=0.99, ending=0.2)), tolerance=1e-7)
    lasting = solve_pomdp(compiled(text.format(discount=0.99 * 0.8, ending=0)), tolerance=1e-7)
    assert stopping.initial_value == pytest.approx(lasting.initial_value, rel=1e-6)


@pytest.mark.parametrize("discount", [0.9999, 0.999999])
def test_the_tiger_with_a_discount_near_1(discount):
    """Its rounds have the period 2, at which plain sweeps of the corners never settle."""
    solution = solve_pomdp(mdpkit.load("tiger", discount=discount), time_limit=20)
    assert solution.lower <= tiger_value(discount) <= solution.upper


def test_a_long_horizon_is_nearly_none():
    solution = solve_pomdp(mdpkit.load("tiger", horizon=1000))
    assert solution.lower - 1e-9 <= tiger_value(0.95) <= solution.upper + 1e-9


def test_a_time_limit_gives_up_unfolding_a_very_long_horizon():
    tiger = mdpkit.load("tiger", horizon=2_000_000)
    with Clock(0).running(), pytest.raises(OutOfTime):
        solve_pomdp(tiger, time_limit=0)


def test_values_near_the_largest_float_are_refused():
    with pytest.raises(mdpkit.SpecError, match="Scale the rewards down"):
        solve_pomdp(compiled(CONFUSED.replace("reward = 16", "reward = -1e305")))


def test_a_belief_may_name_states_by_their_labels_and_has_no_negative_entry():
    tiger = mdpkit.load("tiger")
    assert tiger.belief({"tiger=right": 0.75, "tiger=left": 0.25}).tolist() == [0.25, 0.75]
    with pytest.raises(mdpkit.SpecError, match="Did you mean 'tiger=left'"):
        tiger.belief({"tiger=lft": 1})
    with pytest.raises(mdpkit.SpecError, match="from 0 to 1, not -1"):
        tiger.belief([-1, 2])


@pytest.mark.parametrize("seed", range(12))
def test_a_stop_may_come_between_reaching_a_belief_and_planning_for_it(seed, monkeypatch):
    """A dive breaks off where a table is full, and the time may then be up."""
    finish = Search.finish

    def finish_after_a_broken_dive(search, must_stop):
        nodes = search.store.graph.nodes
        newest = nodes[search.keeper.visited[-1]]
        if newest["plan"] != search.first_plan:
            newest["plan"], newest["seen"] = -1, 0
        assert nodes["plan"][search.keeper.visited].min() >= 0  # Or the last plan would stand in.
        finish(search, must_stop)

    monkeypatch.setattr(Search, "finish", finish_after_a_broken_dive)
    model = Random(seed, discount=0.999)
    stopped = solved(model.load(), tolerance=1e-9, max_iterations=1)
    assert stopped.lower - 1e-6 <= model.earned(stopped.controller) <= stopped.upper + 1e-6
