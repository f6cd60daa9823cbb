"""The right answers for small models, by enumerating every policy in exact fractions."""

import functools
import itertools
import math
from fractions import Fraction


def whole_numbers(row):
    """The row times its common denominator."""
    scale = math.lcm(*(x.denominator for x in row))
    return [int(x.numerator) * (scale // int(x.denominator)) for x in row]


def solve_linear(matrix, right):
    """Gauss-Jordan elimination, in Bareiss's form: integers, whose every division is exact."""
    rows = [whole_numbers([*row, b]) for row, b in zip(matrix, right, strict=True)]
    divisor = 1
    for k in range(len(rows)):
        pivot = next(i for i in range(k, len(rows)) if rows[i][k])
        rows[k], rows[pivot] = rows[pivot], rows[k]
        lead = rows[k][k]
        for i, row in enumerate(rows):
            if i != k:
                rows[i] = [
                    (lead * x - row[k] * y) // divisor for x, y in zip(row, rows[k], strict=True)
                ]
        divisor = lead
    return [Fraction(row[-1], row[k]) for k, row in enumerate(rows)]


def times(matrix, vector):
    return [sum(p * x for p, x in zip(row, vector, strict=True) if p and x) for row in matrix]


def once_per_policy(method):
    """Keep a model's answer for each policy that is a row for each state."""

    @functools.wraps(method)
    def remembering(model, policy):
        if any(isinstance(choice, dict) for choice in policy):
            return method(model, policy)
        key = (method, *map(int, policy))
        if key not in model.answers:
            model.answers[key] = method(model, policy)
        return list(model.answers[key])

    return remembering


class Model:
    """A model to maximise, each float taken exactly and each row divided by its exact sum."""

    def __init__(self, mdp):
        self.mdp, self.n = mdp, mdp.n_states
        self.answers = {}
        self.discount = Fraction(mdp.discount)
        rows = [list(map(Fraction, row)) for row in mdp.transitions.toarray()]
        self.rows = [[p / sum(row) for p in row] for row in rows]
        self.rewards = list(map(Fraction, mdp.rewards))
        self.fixed = list(map(Fraction, mdp.terminal_values))
        self.pairs = [range(*mdp.state_offsets[s : s + 2]) for s in range(self.n)]

    def policies(self):
        return itertools.product(*(pairs or [-1] for pairs in self.pairs))

    def chain(self, policy):
        """The matrix and rewards, from each state's row or dict of weights. Terminal rows are 0."""
        steps = list(map(self._step, policy))
        return [row for row, _ in steps], [reward for _, reward in steps]

    def _step(self, choice):
        if not isinstance(choice, dict):
            is_terminal = choice < 0
            return (
                ([0] * self.n, 0) if is_terminal else ([*self.rows[choice]], self.rewards[choice])
            )
        total = sum(map(Fraction, choice.values()))
        mix = {pair: Fraction(w) / total for pair, w in choice.items()}
        row = [sum(w * self.rows[pair][t] for pair, w in mix.items()) for t in range(self.n)]
        return row, sum(w * self.rewards[pair] for pair, w in mix.items())

    def q(self, values):
        return [
            r + self.discount * x
            for r, x in zip(self.rewards, times(self.rows, values), strict=True)
        ]

    @once_per_policy
    def discounted(self, policy):
        matrix, rewards = self.chain(policy)
        system = [
            [(s == t) - self.discount * p if p else int(s == t) for t, p in enumerate(row)]
            for s, row in enumerate(matrix)
        ]
        return solve_linear(system, [r + v for r, v in zip(rewards, self.fixed, strict=True)])

    def best_discounted(self):
        return [max(values) for values in zip(*map(self.discounted, self.policies()), strict=True)]

    def finite(self, policy_at=None):
        """The values at time 0 of the best schedule, or of `policy_at(time)`."""
        values = list(map(Fraction, self.mdp.horizon_values))
        for time in reversed(range(self.mdp.horizon)):
            q = self.q(values)
            options = (
                self.pairs
                if policy_at is None
                else [[x] if x >= 0 else [] for x in policy_at(time)]
            )
            values = [
                max((q[x] for x in own), default=v)
                for own, v in zip(options, self.fixed, strict=True)
            ]
        return values

    def endless(self, policy):
        """The chain in which a terminal state loops for free, its value being paid on arrival."""
        matrix, rewards = self.chain(policy)
        rewards = [r + x for r, x in zip(rewards, times(matrix, self.fixed), strict=True)]
        return Chain(
            [row if any(row) else [s == t for t in range(self.n)] for s, row in enumerate(matrix)]
        ), rewards

    @once_per_policy
    def limits(self, policy):
        """The lower and upper limits of each state's partial sums. inf - inf spans both."""
        chain, rewards = self.endless(policy)
        gains, bias = chain.mean(rewards), chain.bias(rewards)
        period, phases = chain.period(), []
        ahead = chain.power(period).mean(bias)
        for _ in range(period):
            phases.append([h - x + v for h, x, v in zip(bias, ahead, self.fixed, strict=True)])
            ahead = times(chain.matrix, ahead)
        result = []
        for s in range(self.n):
            signs = {gains[t] > 0 for t in chain.reach[s] if chain.is_recurrent(t) and gains[t]}
            sums = [math.inf if sign else -math.inf for sign in signs] or [
                phase[s] for phase in phases
            ]
            result.append((min(sums), max(sums)))
        return result

    def best_limits(self):
        by_state = zip(*map(self.limits, self.policies()), strict=True)
        return [tuple(map(max, zip(*limits, strict=True))) for limits in by_state]

    @once_per_policy
    def average(self, policy):
        """Each state's gain and bias."""
        chain, rewards = self.endless(policy)
        return list(zip(chain.mean(rewards), chain.bias(rewards), strict=True))

    def best_average(self):
        results = list(map(self.average, self.policies()))
        gains = [max(result[s][0] for result in results) for s in range(self.n)]
        results = [result for result in results if [gain for gain, _ in result] == gains]
        return [max(result[s] for result in results) for s in range(self.n)]


class Chain:
    def __init__(self, matrix):
        self.matrix, self.n = matrix, len(matrix)
        self.reach = [{s, *(t for t, p in enumerate(row) if p)} for s, row in enumerate(matrix)]
        for via in range(self.n):
            self.reach = [own | self.reach[via] if via in own else own for own in self.reach]
        self.classes = sorted(
            {tuple(sorted(self.reach[s])) for s in range(self.n) if self.is_recurrent(s)}
        )
        self.stationary = {members: self._stationary(members) for members in self.classes}

    def is_recurrent(self, s):
        return all(s in self.reach[t] for t in self.reach[s])

    def _stationary(self, members):
        system = [[(s == t) - self.matrix[s][t] for s in members] for t in members[1:]]
        return solve_linear([[1] * len(members), *system], [1] + [0] * len(system))

    def _extended(self, known, rewards):
        """The solution of `x = rewards + P x` that takes the `known` values."""
        system = [
            [(s == t) - p if p and s not in known else int(s == t) for t, p in enumerate(row)]
            for s, row in enumerate(self.matrix)
        ]
        return solve_linear(system, [known.get(s, rewards[s]) for s in range(self.n)])

    def mean(self, vector):
        """The long-run average of `vector` from each state."""
        known = {}
        for members, shares in self.stationary.items():
            mean = sum(p * vector[s] for p, s in zip(shares, members, strict=True))
            known |= dict.fromkeys(members, mean)
        return self._extended(known, [0] * self.n)

    def bias(self, rewards):
        excess = [r - g for r, g in zip(rewards, self.mean(rewards), strict=True)]
        relative = self._extended({members[0]: 0 for members in self.classes}, excess)
        return [h - mean for h, mean in zip(relative, self.mean(relative), strict=True)]

    def period(self):
        """A common multiple of the recurrent classes' periods."""
        periods = []
        for start, *members in self.classes:
            frontier, returns = {start}, []
            for steps in range(1, 3 * len(members) + 4):
                frontier = {t for s in frontier for t, p in enumerate(self.matrix[s]) if p}
                returns += [steps] * (start in frontier)
            periods.append(math.gcd(*returns))
        return math.lcm(*periods)

    def power(self, exponent):
        if exponent == 1:
            return self
        columns = list(zip(*self.matrix, strict=True))
        for _ in range(exponent - 1):
            columns = [times(self.matrix, column) for column in columns]
        return Chain(list(zip(*columns, strict=True)))
