"""Every threshold that chooses between ways of doing the same work.

They affect time and memory, and never whether a bound holds. Costs are counted in sweeps over a
policy's transitions and not in seconds, so that a solve chooses alike on every machine. Where a
section of the benchmarks shows a threshold's effect, it is named in brackets. Tests pass small
values, to send small models down the paths of large ones.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """Thresholds for speed and memory, for `tuning=` of `load`, `solve`, `evaluate` and `sweep`."""

    # Compiling with numba

    compiled_from: int = 300_000
    """The transitions from which kernels repay the half second of importing numba (processes)."""
    work_worth_numba: int = 300_000_000
    """A smaller model gets compiled sweeps once numpy has multiplied this many entries, which takes
    about as long as that import."""
    compiled_search_from: int = 6_000
    """The states from which a search is compiled, be it of a PRISM model or for closed sets. That
    takes some seconds the first time after an install (prism-first)."""
    search_seconds_worth_loading: float = 0.05
    """If numba has that search on disk, it is loaded once the states that are known would take
    plain Python this long. The result is the same either way."""
    search_seconds_worth_compiling: float = 4.0
    """Otherwise a search with few states and many transitions is compiled after this long."""
    search_threads: int | None = None
    """The threads that share the search of a PRISM model. None is one for each core, up to 4."""
    shared_search_from: int = 50_000
    """They do so once this many states are expanded (prism-speed)."""
    shared_search_queue: int = 2_000
    """And only while this many are waiting, since they sleep and wake between batches."""

    # Indexing the guards of a PRISM model

    guards_in_a_leaf: int = 16
    """About how many commands' guards a state tests in each leaf that it visits (prism-export)."""
    rewards_in_a_leaf: int = 64
    """The most lines of a reward structure that are tried together on the same states."""

    # Solving a policy's linear system

    always_factorised: int = 300
    """Up to this many states even complete fill-in is cheap, so `auto` uses policy iteration."""
    narrow_band: int = 48
    """The widest band around the diagonal for which LAPACK's banded LU is used (total)."""
    banded_lu_sweeps: float = 30.0
    """What that factorisation costs."""
    sparse_lu_sweeps: float = 200.0
    """What a sparse LU costs before any fill-in, since SuperLU does much work for each entry."""
    krylov_sweeps: int = 2_000
    """What BiCGSTAB costs on a slowly mixing chain. It is used where an LU would cost more."""
    dearest_lu_sweeps: float = 2_000_000.0
    """If BiCGSTAB fails, an LU is tried after all, unless it would cost more than this."""

    most_pushes: int = 600
    """The transposed sweeps that are tried for the visits of a process that stops (measures)."""

    # The phases of `auto`

    policies_expected: int = 5
    """About how many policies policy iteration needs from a good guess, which sets its cost."""
    reordering_backups: int = 60
    """Copying the model into Gauss-Seidel order repays itself if plain sweeps would cost more
    backups than this (discounted)."""
    reordering_sweeps_if_local: int = 80
    """If transitions lead to nearby states, it repays itself from this many sweeps, and what the
    copy itself costs (other-models)."""
    sweeps_per_round: int = 40
    """The most sweeps between two backups. More would polish a policy that is about to change."""
    trial_share: float = 0.05
    """Plain sweeps are not given up until they have cost this share of what would follow them."""
    sweeps_between_checks: int = 100
    """At first, Gauss-Seidel sweeps pause for a backup at least this often, to heed the limits."""
    gauss_seidel_trial: int = 500
    """Their rate is too erratic to compare with policy iteration until this many are done."""
    look_ahead_from: int = 20
    """After this many policies, improvement is creeping state by state, and each one gets a
    Gauss-Seidel sweep to speed it."""
    gain_policies_expected: int = 10
    """As `policies_expected`, under the average criterion (average)."""
    gain_digits: int = 10
    """The digits that sweeps of relative values must gain, from which their cost is predicted."""

    # Gauss-Seidel sweeps

    few_cycles: float = 0.15
    """Up to this share of entries that close a cycle, a depth-first order leaves the least for
    later sweeps (prism-speed)."""
    part_states: int = 2**15
    """About how many states of small strongly connected components are swept together, so as to
    stay in the cache."""
    sweeps_by_parts: float = 1_000.0
    """The budget for settling components one by one, in sweeps of the whole model."""
    most_copied: int = 13_000_000
    """The entries that stay copied in sweeping order, which take about 200 MB (memory)."""
    window: int = 1_000_000
    """The other entries are copied this many at a time, whenever a sweep needs every row."""
    sweeps_between_exchanges: int = 4
    """A rank makes this many in one pass through its memory, before it hears from the others,
    unless the sweeps have stalled (distributed)."""

    # A horizon in continuous time

    resolvent_sweeps: float = 30_000.0
    """What the linear solves for one unit of time cost, in steps of uniformisation (stiff)."""
    small_resolvent_sweeps: float = 1_000.0
    """The same up to `always_factorised` states, where a step is all overhead."""
    reused_lu_sweeps: float = 200_000.0
    """Up to this cost, one LU is cheaper than BiCGSTAB for all of those solves."""

    # Decimals, for a process that is too slow for floats

    most_precise_entries: int = 2_000_000
    """The most transitions that are turned into decimals, each of which takes 100 bytes or more."""
    most_precise_work: float = 300_000_000.0
    """The multiplications after which such a search is given up, which take a few minutes."""

    # Finding structure in a spec's steps

    staged_from: int = 200_000
    """The outcomes of a step from which cutting it into stages repays the planning (structure)."""
    staged_fan_out: int = 6
    """Its outcomes for each pair, likewise. With fewer, no stage could save much."""
    splits_draws: bool = True
    """Whether to sum the draws of such a step out one at a time, and not all together."""
    merges_rows: bool = True
    """Whether rows that later stages cannot tell apart, such as those of one post-decision state,
    become one."""
    block_width: int = 4
    """The values of the variables that a stage does not read, from which it is stored only once."""
    always_multiplied: int = 100_000
    """A product of factors with no more entries than this replaces them."""
    worth_multiplying: float = 4.0
    """So does one with no more than this many times their entries."""

    # Checkpoints

    least_checkpoint_seconds: float = 0.5
    """The time until the first, and the least between two."""

    # Other choices

    action_elimination_from: int = 6
    """The mean length of a row from which skipping it saves more than the test costs
    (discounted)."""
    ties_by_backup_from: int = 300_000
    """The transitions from which tied actions are checked by one backup, and not by a solve."""
    layers_from: int = 200_000
    """The transitions times the amounts of reward from which a bound on that reward is met by a
    compiled pass for each amount, and not by building the product."""
    rows_at_once: int = 2**16
    """The rows on which a rule is evaluated at once, so that temporaries stay in the cache."""
    seconds_worth_processes: float = 2.0
    """The work left in a parameter sweep that repays starting worker processes."""


DEFAULT_TUNING = Tuning()
