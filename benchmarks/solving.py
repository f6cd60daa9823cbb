"""The time from a model in memory to its values.

mdpkit runs with its defaults. A peer gets its fastest setting that stays within `ACCURACY`.
"""

import statistics
import sys
import tracemalloc
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

import mdpkit
from benchmarks.measure import (
    ACCURACY,
    MODELS,
    header,
    process,
    race,
    ratio_title,
    row,
    seconds_for,
    spec_path,
    timed,
)
from mdpkit.base.jit import kernel
from mdpkit.solvers.operators.of_models import solving

BEST_K = {"random": 3, "grid": 50, "tandem": 300, "inventory": 20}
"""The sweeps for each policy with which QuantEcon's modified policy iteration is fastest."""
K_TO_TRY = (3, 10, 20, 50, 100, 300)
NAMED_METHODS = ("policy-iteration", "value-iteration", "q-iteration", "modified-policy-iteration")

PEAK_SCRIPT = """
import sys, mdpkit
from benchmarks.measure import peak_megabytes
mdpkit.solve(mdpkit.load(sys.argv[1]))
print(peak_megabytes())
"""


def model(name: str) -> mdpkit.MDP:
    """One of our benchmark models: that of a file in `models/`, or `random`."""
    return _random_model() if name == "random" else mdpkit.load(spec_path(name))


def _random_model(n_states: int = 100_000, n_actions: int = 5, n_targets: int = 20) -> mdpkit.MDP:
    """A model with no structure to exploit: its successors are drawn uniformly."""
    rng = np.random.default_rng(0)
    n_pairs = n_states * n_actions
    probabilities = rng.dirichlet(np.ones(n_targets), n_pairs).ravel()
    targets = rng.integers(n_states, size=n_targets * n_pairs)
    offsets = n_targets * np.arange(n_pairs + 1)
    matrix = sparse.csr_array((probabilities, targets, offsets), (n_pairs, n_states))
    states, actions = np.divmod(np.arange(n_pairs), n_actions)
    return mdpkit.from_pairs(states, actions, matrix, rng.random(n_pairs), discount=0.999)


def _true_values(mdp: mdpkit.MDP) -> np.ndarray:
    """Values so accurate that the contenders' errors can be measured against them."""
    return mdpkit.solve(mdp, tolerance=1e-11).values


def _our_values(mdp: mdpkit.MDP) -> np.ndarray:
    return mdpkit.solve(mdp).values


def as_quantecon(mdp: mdpkit.MDP) -> Any:
    """The model as a `DiscreteDP`. A terminal state gets a self-loop that pays nothing."""
    from quantecon.markov import DiscreteDP

    terminal = np.flatnonzero(mdp.terminal)
    n_loops = len(terminal)
    loop_entries = (np.ones(n_loops), terminal, np.arange(n_loops + 1))
    loops = sparse.csr_array(loop_entries, (n_loops, mdp.n_states))
    zeros = np.zeros_like(terminal)

    states = np.append(mdp.pair_states, terminal)
    actions = np.append(mdp.pair_actions, zeros)
    rewards = np.append(mdp.rewards, zeros)
    order = np.argsort(states, kind="stable")
    matrix = sparse.csr_matrix(sparse.vstack([mdp.transitions, loops], format="csr")[order])
    return DiscreteDP(rewards[order], matrix, mdp.discount, states[order], actions[order])


def quantecon(
    mdp: mdpkit.MDP, truth: np.ndarray, ks: Sequence[int]
) -> tuple[Callable[[], np.ndarray], int]:
    """Return QuantEcon's fastest call for the values, and its `k` among these numbers of sweeps."""
    problem = as_quantecon(mdp)

    def solve(k: int) -> np.ndarray:
        epsilon = 2 * ACCURACY * np.abs(truth).max()  # Its values are within epsilon / 2.
        start = np.zeros(mdp.n_states)
        result = problem.solve("mpi", epsilon=epsilon, max_iter=10**6, k=k, v_init=start)
        return mdp.sign * result.v

    solve(ks[-1])  # The first call compiles its kernels.
    best_k = min(ks, key=lambda k: seconds_for(partial(solve, k)))
    return partial(solve, best_k), best_k


def _allocated_megabytes(work: Callable[[], Any]) -> float:
    """The most memory that this call holds at once, beyond what there was before."""
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def discounted() -> None:
    """Solve four discounted models, against QuantEcon."""
    header(
        "model",
        "mdpkit, s",
        "QuantEcon, s",
        ratio_title("QuantEcon / mdpkit"),
        "our error",
        "its error",
        "our extra MB",
        "its extra MB",
    )
    ratios = []
    for name, k in BEST_K.items():
        mdp = model(name)
        truth = _true_values(mdp)
        peer, _ = quantecon(mdp, truth, [k])
        contenders = (partial(_our_values, mdp), peer)
        ours, theirs = race(*contenders)
        errors = [f"{np.abs(solve() - truth).max():.0e}" for solve in contenders]
        megabytes = [_allocated_megabytes(solve) for solve in contenders]
        ratios.append(theirs / ours)
        row(name, ours, theirs, theirs / ours, *errors, *megabytes)
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


def other_models() -> None:
    """Solve models of other shapes with `auto`, against QuantEcon and our own named methods."""
    header(
        "model",
        "states",
        "auto, s",
        "QuantEcon, s",
        "its k",
        ratio_title("QuantEcon / auto"),
        "best named method",
        "its time, s",
    )
    for name in ("savings", "replacement", "booking", "pipeline"):
        mdp = model(name)
        peer, k = quantecon(mdp, _true_values(mdp), K_TO_TRY)
        method = _fastest_named_method(mdp)
        ours, theirs, by_name = race(
            partial(mdpkit.solve, mdp), peer, partial(mdpkit.solve, mdp, method), repeats=3
        )
        row(name, f"{mdp.n_states:,}", ours, theirs, k, theirs / ours, method, by_name)


def _fastest_named_method(mdp: mdpkit.MDP) -> str:
    times = {}
    for method in NAMED_METHODS:
        with suppress(mdpkit.ConvergenceError):
            times[method] = seconds_for(partial(mdpkit.solve, mdp, method, time_limit=10))
    return min(times, key=times.__getitem__)


def total() -> None:
    """Solve two models at discount 1, against Storm."""
    from benchmarks import storm

    header("model", "mdpkit, s", "Storm, s", ratio_title("Storm / mdpkit"), "Storm's setting")
    grid = mdpkit.load(spec_path("grid"), discount=1)
    built = storm.build(MODELS / "grid.prism", {"n": 500}, 'Rmin=? [F "goal"]')
    peer, setting = _fastest_storm(built, true_costs=-_true_values(grid))
    ours, theirs = race(partial(mdpkit.solve, grid), peer, repeats=3)
    row("grid", ours, theirs, theirs / ours, setting)

    # Storm does not solve the chain in a useful time.
    building = partial(storm.build, MODELS / "chain.prism", {"n": 10**6, "top": 10**6 - 1})
    ours, theirs = race(partial(mdpkit.solve, model("chain")), building, repeats=3)
    row("chain", ours, theirs, theirs / ours, "only building it")


def _fastest_storm(built: Any, true_costs: np.ndarray) -> tuple[Callable[[], Any], str]:
    """Return Storm's fastest call that is accurate enough, and a description of its setting."""
    from benchmarks import storm

    truth = np.sort(true_costs)  # Storm numbers the states in its own order.
    accurate_by_time = {}
    for method in ("value_iteration", "topological", "optimistic_value_iteration"):
        for digits in range(6, 13):
            call = partial(storm.check, built, method=method, precision=f"1/{10**digits}")
            seconds, result = timed(call)
            error = np.abs(np.sort(result.get_finite_value_vector()) - truth).max()
            if error <= ACCURACY * truth.max():
                accurate_by_time[seconds] = call, f"{method}, precision 1e-{digits}"
                break
    return accurate_by_time[min(accurate_by_time)]


def steps() -> None:
    """Solve a model whose steps stay apart: at full size, and at one that QuantEcon can hold."""
    seconds, output = timed(
        partial(process, [sys.executable, "-c", PEAK_SCRIPT, spec_path("rental")])
    )
    print(f"rental, lot = 200: {seconds:.1f} s and {float(output):.0f} MB for the whole process\n")

    mdp = mdpkit.load(spec_path("rental"), parameters={"lot": 60})
    peer, k = quantecon(mdp, _true_values(mdp), K_TO_TRY)
    ours, theirs = race(partial(mdpkit.solve, mdp), peer, repeats=3)
    header(
        "model",
        "mdpkit, s",
        "QuantEcon on the flat matrix, s",
        "its k",
        ratio_title("QuantEcon / mdpkit"),
    )
    row("rental, lot = 60", ours, theirs, k, theirs / ours)


def bandwidth() -> None:
    """Time single sweeps, against the same threads only adding up as many bytes as they touch.

    Sweeps are bound by the speed of memory, so a ratio of 1 is about the best that is possible.
    """
    ratio = ratio_title("only reading / mdpkit")
    header("model", "backup, ms", ratio, "policy sweep, ms", ratio)
    for name in BEST_K:
        mdp = model(name)
        matrix = mdp.transitions
        values = np.random.default_rng(0).random(mdp.n_states)
        with solving(mdp) as operator:
            kernels = operator.kernels
            policy = operator.policy_operator(operator.backup(values).greedy_rows)
            backup, sweep = partial(operator.full_backup, values), partial(policy.sweep, values)
            backup_cells = _against_reading(backup, matrix, kernels, bytes_per_state=32)
            sweep_cells = _against_reading(sweep, policy.matrix, kernels, bytes_per_state=16)
        row(name, *backup_cells, *sweep_cells)


def _against_reading(
    sweep: Callable[[], Any], matrix: Any, kernels: Any, bytes_per_state: int
) -> tuple[float, float]:
    """Return a sweep's milliseconds, and the share of them that reading its bytes would take."""
    n_rows, n_states = matrix.shape
    # An entry has a probability and an index, and a row a reward and an offset: 12 bytes each.
    n_bytes = 12 * (matrix.nnz + n_rows) + bytes_per_state * n_states
    words = np.ones(n_bytes // 8, np.int64)
    read = partial(kernels.run, _add_up, len(words), matrix.nnz, words, np.zeros(1))
    sweeping, reading = race(sweep, read, repeats=30)
    return 1e3 * sweeping, reading / sweeping


@kernel
def _add_up(start: int, stop: int, words: np.ndarray, out: np.ndarray) -> None:
    out[0] = words[start:stop].sum()
