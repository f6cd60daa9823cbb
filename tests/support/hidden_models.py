"""Small partially observable models, and the value of a controller by plain linear algebra."""

import numpy as np

import mdpkit

TIGER = {
    "name": "Tiger",
    "discount": 0.95,
    "initial": "true",
    "parameters": {"accuracy": 0.85},
    "variables": {"tiger": [0, 1]},
    "actions": {
        "listen": {
            "draw": {"right": "bernoulli(accuracy)"},
            "observe": {"heard": "tiger if right else 1 - tiger"},
            "reward": -1,
            "measures": {"listens": 1, "misheard": "not right"},
        },
        "open": {
            "choose": {"door": [0, 1]},
            "draw": {"anew": "uniform_int(0, 1)"},
            "next": {"tiger": "anew"},
            "reward": "-100 if door == tiger else 10",
            "measures": {"eaten": "door == tiger"},
        },
    },
    "summary": {"listens_per_death": "listens / eaten"},
    "policies": {"deaf": "open(0)", "peek": "open(1 - tiger)"},
}

CLASSIC = [
    {"action": "listen", "next": {"heard=0": 1, "heard=1": 2}},
    {"action": "listen", "next": {"heard=0": 3, "heard=1": 0}},
    {"action": "listen", "next": {"heard=0": 0, "heard=1": 4}},
    {"action": "open(1)", "next": {"nothing observed": 0}},
    {"action": "open(0)", "next": {"nothing observed": 0}},
]
"""Listen until one side has been heard twice more than the other, and then open the other door."""


def tiger(**overrides):
    return mdpkit.from_spec(TIGER, **overrides)


def classic_chain(accuracy=0.85):
    """The classic controller's transitions, rewards and deaths, by `2 * node + tiger`."""
    chain, rewards, eaten = np.zeros((5, 2, 5, 2)), np.zeros((5, 2)), np.zeros((5, 2))
    for side in (0, 1):
        for node, following in enumerate([(1, 2), (3, 0), (0, 4)]):
            chain[node, side, following[side], side] = accuracy
            chain[node, side, following[1 - side], side] = 1 - accuracy
            rewards[node, side] = -1
        for node, door in ((3, 1), (4, 0)):
            chain[node, side, 0] = 0.5
            eaten[node, side] = door == side
            rewards[node, side] = -100 if door == side else 10
    return chain.reshape(10, 10), rewards.ravel(), eaten.ravel()


def classic_value(accuracy=0.85, amounts=None):
    """The discounted total of some amounts, by default the rewards, from the uniform prior."""
    chain, rewards, _ = classic_chain(accuracy)
    values = np.linalg.solve(np.eye(10) - 0.95 * chain, rewards if amounts is None else amounts)
    return values[:2].mean()


def machine(**overrides):
    """A cost that changes with time, a stop, final values, and actions that differ by state."""
    spec = {
        "horizon": 5,
        "discount": 0.9,
        "initial": {"wear": 0, "open": False},
        "variables": {"wear": [0, 1, 2, 3], "open": [False, True]},
        "terminal": "wear == 3",
        "terminal_value": 20,
        "horizon_value": "20 if wear == 3 else 2 * wear",
        "actions": {
            "run": {
                "when": "not open",
                "draw": {"worse": "bernoulli(0.3 + 0.1 * time)", "loud": "bernoulli(wear / 3)"},
                "next": {"wear": "wear + worse"},
                "observe": {"noise": "loud"},
                "cost": "wear + loud",
                "measures": {"noises": "loud"},
            },
            "unscrew": {"when": "not open", "next": {"open": True}, "cost": 0.5},
            "mend": {"when": "open", "next": {"wear": 0, "open": False}, "cost": "1 + time"},
        },
        "policies": {"fuss": "mend if open else unscrew"},
    }
    return mdpkit.from_spec(spec, **overrides)


MENDING = [
    {"action": "run", "next": {"noise=1": 1}},
    {"action": "unscrew", "next": {"nothing observed": 2}},
    {"action": "mend", "next": {"nothing observed": 0}},
]


def mending_cost(node=0, wear=0, time=0):
    """What `MENDING` costs in the machine, by following every outcome."""
    if wear == 3 or time == 5:
        return 20 if wear == 3 else 2 * wear
    if node == 1:
        return 0.5 + 0.9 * mending_cost(2, wear, time + 1)
    if node == 2:
        return 1 + time + 0.9 * mending_cost(0, 0, time + 1)
    return sum(
        p * q * (wear + loud + 0.9 * mending_cost(loud, wear + worse, time + 1))
        for worse, p in enumerate([0.7 - 0.1 * time, 0.3 + 0.1 * time])
        for loud, q in enumerate([1 - wear / 3, wear / 3])
    )
