"""Models of every kind that ranks can share, each small enough to solve in a moment."""

import tomllib
from dataclasses import replace
from typing import NamedTuple

import mdpkit
from mdpkit import Tuning

QUEUES = """
discount = 0.99
initial = { x = 0, y = 0 }
parameters = { room = 11 }
policies = { slow = "serve(0.15, 0.15)" }
summary = { lost_share = "lost / arrivals" }
[variables]
x = { min = 0, max = "room" }
y = { min = 0, max = "room" }
[actions.serve]
choose = { first = [0.15, 0.35], second = [0.15, 0.35] }
cost = "x + 1.5 * y + 40 * (first + second - 0.3) + 28 * (x == room)"
measures = { lost = "0.28 * (x == room)", arrivals = 0.28 }
outcomes = [
  { probability = 0.28, next = { x = "min(x + 1, room)" } },
  { probability = "first if x > 0 and y < room else 0", next = { x = "x - 1", y = "y + 1" } },
  { probability = "second", next = { y = "max(y - 1, 0)" } },
  { probability = "0.72 - second - (first if x > 0 and y < room else 0)" },
]
"""

# The best policy goes, and is worth 3.25 / 0.55. Three ranks are more than it has states.
TWO_STATES = """
discount = 0.9
initial = { x = 0 }
terminal = "x == 1"
terminal_value = 5
variables = { x = { min = 0, max = 1 } }
[actions.stay]
reward = 0.2
[actions.go]
reward = 1
measures = { tries = 1 }
outcomes = [{ probability = 0.5, next = { x = 1 } }, { probability = 0.5 }]
"""

# Only the last states have a choice, or the action `sell`, and all the others are worth less.
TRIANGLE = """
discount = 0.9
where = "a + b <= 6"
initial = "a"
[variables]
a = { min = 0, max = 6 }
b = { min = 0, max = 6 }
[actions.sell]
when = "a >= 5"
choose.units = { min = 1, max = "a" }
reward = "sqrt(units)"
next = { a = "a - units" }
[actions.wait]
next = { a = "min(a + 1, 6 - b)", b = "max(b - 1, 0)" }
"""

# Each step changes the first variable, and so the rank. Few of the combinations are reached.
ZIGZAG = """
discount = 0.9
initial = { side = 0, n = 0 }
terminal = "n == 600"
[variables]
side = { min = 0, max = 2 }
n = { min = 0, max = 600 }
[actions.step]
cost = "1 + side"
next = { side = "(side + 1) % 3", n = "n + 1" }
"""

# Its keys take more than 64 bits.
WIDE = """
discount = 0.8
initial = { a = 0, b = 0, c = 0 }
[variables]
a = { min = 0, max = 4_000_000_000 }
b = { min = 0, max = 4_000_000_000 }
c = { min = 0, max = 4_000_000_000 }
[actions.move]
choose.far = [0, 1]
reward = "b - far"
draw.k = "binomial(2, 0.5)"
next = { a = "(a + far * 1_000_000_000) % 4_000_000_000", b = "(b + k) % 5", c = "b" }
"""

# The tail of the draw pays enough for the first cut to be moved.
HEAVY_TAIL = """
discount = 0.5
initial = { k = 1 }
variables = { k = { min = 1, max = 1000 } }
[actions.play]
reward = "1.5 ** k"
draw.flips = "geometric(0.5)"
next = { k = "flips" }
"""

# The huge penalty must not blur the states that avoid it, and the two safe actions tie.
PENALTY = """
discount = 0.99
variables = { x = { min = 0, max = 30 } }
[actions.left]
reward = "-1e9 if x == 30 else 1"
next = { x = "max(x - 1, 0)" }
[actions.also_left]
reward = "-1e9 if x == 30 else 1"
next = { x = "max(x - 1, 0)" }
"""

# `burn` is available only late, in some states, and leads to states that time 0 never meets.
SEASONS = """
horizon = 6
initial = { stock = 0 }
horizon_value = "stock / 2"
variables = { stock = { min = 0, max = 12 } }
[actions.burn]
when = "time >= 3 and stock >= 3"
reward = 2
next = { stock = "min(stock + 5, 12)" }
[actions.buy]
reward = "time % 2"
measures = { bought = 1 }
draw.extra = "bernoulli(0.4)"
next = { stock = "min(stock + extra, 4) if stock <= 4 else stock - 1" }
"""

# Each state occurs at one time only.
WEEKS = """
horizon = 5
initial = { week = 0, won = 0 }
[variables]
week = { min = 0, max = 5 }
won = { min = 0, max = 5 }
[actions.rest]
reward = "won / 3"
next = { week = "min(week + 1, 5)" }
[actions.play]
draw.win = "bernoulli(0.6)"
next = { week = "min(week + 1, 5)", won = "min(won + win, 5)" }
"""

# Demand leaves what is on order alone, so its matrix is a block.
PERISHABLE = """
discount = 0.9
initial = "true"
[variables]
ordered = { min = 0, max = 4 }
shelf = { min = 0, max = 4, size = 2 }
[actions.order]
choose.units = { min = 0, max = 4 }
draw.demand = "poisson(2)"
let.fresh = "max(shelf[0] - max(demand - shelf[1], 0), 0)"
next = { ordered = "units", shelf = "[ordered, fresh]" }
cost = "units + 5 * max(demand - sum(shelf), 0)"
measures = { wasted = "max(shelf[1] - demand, 0)" }
"""

# Neither sweeps nor a plain Krylov method get anywhere on so long a cycle.
RING = """
discount = 0.99999
initial = { x = 0 }
variables = { x = { min = 0, max = 999 } }
[actions.turn]
reward = "x == 0"
measures = { far = "x == 500" }
next = { x = "(x + 1) % 1000" }
"""

# All the actions are as good as tied, and the later ranks have far more of them.
TIES = """
discount = 0.9
variables = { x = { min = 0, max = 29 } }
[actions.move]
choose.k = { min = 0, max = "x" }
reward = "1 + k * 1e-15"
next = { x = "(x + 1) % 30" }
"""

# Values must travel from the very last state. A sweep in a good order takes them all the way.
GRID = """
discount = 0.999
initial = { x = 0, y = 0 }
terminal = "x == 59 and y == 59"
variables = { x = { min = 0, max = 59 }, y = { min = 0, max = 59 } }
[actions.go]
choose = { dx = [-1, 0, 1], dy = [-1, 0, 1] }
when = "abs(dx) + abs(dy) == 1"
cost = 1
outcomes = [
  { probability = 0.9, next = { x = "clip(x + dx, 0, 59)", y = "clip(y + dy, 0, 59)" } },
  { probability = 0.1, next = { x = "clip(x + dy, 0, 59)", y = "clip(y + dx, 0, 59)" } },
]
"""

# Its matrix is a narrow band, across which values travel slowly.
CORRIDOR = """
discount = 0.9999
variables = { x = { min = 0, max = 599 } }
[actions.walk]
choose.way = [-1, 1]
draw.on = "bernoulli(0.55)"
reward = "x * (x % 97 == 0)"
next = { x = "clip(x + (way if on else -way), 0, 599)" }
"""

# Values go round through the ranks, so sweeps that seldom hear of the others' swing ever wider.
WHIRL = """
discount = 0.999
variables = { x = { min = 0, max = 9 }, y = { min = 0, max = 5 } }
[actions.turn]
reward = "(9 * x + 3 * y) % 8 - 1"
outcomes = [
  { probability = 0.9, next = { x = "(2 * x + y) % 10", y = "(x + y) % 6" } },
  { probability = 0.1, next = { x = "(3 * x + y) % 10", y = "(y + 2) % 6" } },
]
"""

STAGED = Tuning(
    always_factorised=0,
    staged_from=0,
    always_multiplied=0,
    worth_multiplying=0,
    ties_by_backup_from=0,
)
COMPILED = Tuning(compiled_from=0, always_factorised=0, reordering_backups=1, ties_by_backup_from=0)


class Case(NamedTuple):
    """`spec` is the text of a spec or the name of a bundled one, and `options` are for loading."""

    spec: str
    options: dict = {}  # noqa: RUF012
    method: str = "auto"
    policy: str | None = None
    tuning: Tuning = Tuning()

    def model(self, **loading):
        options = self.options | loading | {"tuning": self.tuning}
        if "\n" in self.spec:
            return mdpkit.from_spec(tomllib.loads(self.spec), **options)
        return mdpkit.load(self.spec, **options)

    def solved(self, **loading):
        mdp = self.model(**loading)
        if self.policy is None:
            return mdpkit.solve(mdp, self.method, tuning=self.tuning)
        return mdpkit.evaluate(mdp, self.policy, self.method, tuning=self.tuning)


CASES = {
    "queues": Case(QUEUES),
    "queues by compiled sweeps": Case(QUEUES, tuning=replace(COMPILED, narrow_band=0)),
    "queues by policy iteration": Case(QUEUES, {"discount": 0.9}, "policy-iteration"),
    "queues by value iteration": Case(QUEUES, {"discount": 0.7}, "value-iteration"),
    "queues under a rule": Case(QUEUES, {"discount": 0.9}, policy="slow"),
    "queues under a horizon": Case(QUEUES, {"horizon": 9}, tuning=COMPILED),
    "queues at random under a horizon": Case(QUEUES, {"horizon": 4}, policy="uniform"),
    "two states": Case(TWO_STATES),
    "triangle": Case(TRIANGLE),
    "triangle at random": Case(TRIANGLE, policy="uniform"),
    "zigzag": Case(ZIGZAG),
    "ring": Case(RING),
    "corridor": Case(CORRIDOR, tuning=COMPILED),
    "grid": Case(GRID, method="gauss-seidel"),
    "whirl": Case(WHIRL, method="gauss-seidel"),
    "ties in batches": Case(TIES, tuning=Tuning(ties_by_backup_from=0, rows_at_once=8)),
    "wide": Case(WIDE),
    "heavy tail": Case(HEAVY_TAIL),
    "penalty": Case(PENALTY),
    "penalty under a horizon": Case(PENALTY, {"horizon": 40}),
    "seasons": Case(SEASONS),
    "seasons at random": Case(SEASONS, policy="uniform"),
    "weeks": Case(WEEKS),
    "perishable in blocks": Case(PERISHABLE, tuning=STAGED),
    "rental in steps": Case("jacks-car-rental", {"parameters": {"lot": 6}}, tuning=STAGED),
    "household on a grid": Case("household", {"discount": 0.8}, "gauss-seidel"),
    "forecast from a file": Case("forecast"),
}
FORMATS = {
    "triangle at random": ("csv", "parquet", "npz"),
    "seasons": ("tsv", "parquet", "npz"),
    "seasons at random": ("npz",),
    "two states": ("npz",),
    "wide": ("npz",),
    "queues": ("npz",),
}
"""The files to write besides JSON. Each is then evaluated as a policy."""

# Its states are those of QUEUES in the opposite order, so each rank is dealt another's rows.
MIRRORED_QUEUES = QUEUES.replace('x = { min = 0, max = "room" }', f"x = {list(range(11, -1, -1))}")
