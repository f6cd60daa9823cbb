"""The search and the exact evaluation, taking turns until a short rule is within the loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from mdpkit.explanations.evidence import MOST_TAKEN_WHOLE, Evidence
from mdpkit.explanations.families import families_of
from mdpkit.explanations.features import terms_of
from mdpkit.explanations.names import Naming
from mdpkit.explanations.rules import Rule
from mdpkit.explanations.sample import UNAVAILABLE, Sample
from mdpkit.explanations.search import Search
from mdpkit.explanations.tidying import tidied
from mdpkit.explanations.trials import Trial, Unavailable, tried
from mdpkit.model.policy import Policy
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.solution import Solution

_MOST_FAILED_ROUNDS = 40
_NEAR_MISS = 4
"""A rule that loses up to this many times what is allowed may yet be tuned to within that."""
_OVERSHOOT = 2
"""A later pass may grow this much longer than the best rule so far, since pruning follows."""
_MOST_TUNINGS = 3


@dataclass(frozen=True)
class Effort:
    """How hard to look for a shorter rule. It is counted in steps, so that results repeat."""

    breadth: int
    passes: tuple[bool, ...]
    """For each time that the search begins afresh, whether it keeps to plain terms and formulas."""
    n_trials: int
    """After this many exact evaluations, a rule that is good enough is shortened no further."""
    n_other_sizes: int


THOROUGH = Effort(breadth=3, passes=(False, True, False), n_trials=100, n_other_sizes=12)
QUICK = Effort(breadth=2, passes=(False,), n_trials=3, n_other_sizes=2)


class Rounds:
    """One search for a rule. `run` fills `trials` with every rule that it evaluates."""

    def __init__(
        self,
        optimum: Solution,
        loss: float,
        max_cases: int,
        evaluate: Callable[[Policy], Solution],
        monitor: Monitor,
    ) -> None:
        self._optimum, self._loss, self._max_cases = optimum, loss, max_cases
        self._evaluate, self._monitor = evaluate, monitor
        mdp = optimum.mdp
        self._naming = Naming(mdp)
        self._terms, self._families = terms_of(self._naming), families_of(self._naming)
        is_small = mdp.n_states * (mdp.horizon or 1) <= MOST_TAKEN_WHOLE
        # One state's name says nothing of another's, so no sample can stand for them.
        has_only_names = not mdp.states.variables and self._terms[0].kind == "label"
        is_whole = is_small or (has_only_names and mdp.horizon is None)
        self._effort = THOROUGH if is_small else QUICK
        self._evidence = Evidence(optimum, loss, is_whole=is_whole)
        self._is_plain = False
        self._searches: dict[bool, Search] = {}
        self._by_length: dict[float, list[Rule]] = {}
        self._trials: dict[Rule, Trial] = {}
        self._tuned: set[Rule] = set()

    def run(self) -> list[Trial]:
        """Search, and return every rule that was evaluated."""
        done = set()
        for is_plain in self._effort.passes:
            if (is_plain, self._evidence.sample) in done:
                continue  # Nothing has been learned since.
            done.add((is_plain, self._evidence.sample))
            self._is_plain = is_plain
            if (trial := self._upwards()) is not None:
                self._downwards(trial)
        self._other_sizes()
        return list(self._trials.values())

    @property
    def _search(self) -> Search:
        sample = self._evidence.sample
        search = self._searches.get(self._is_plain)
        if search is None or search.sample is not sample:
            search = self._searches[self._is_plain] = self._search_on(sample)
        return search

    def _search_on(self, sample: Sample) -> Search:
        parts = self._terms, self._families, self._naming
        return Search(sample, *parts, self._effort.breadth, is_plain=self._is_plain)

    @property
    def _shortest(self) -> Trial | None:
        """The best so far among the rules that are within the loss."""
        good = (trial for trial in self._trials.values() if trial.loss <= self._loss)
        return min(good, key=lambda trial: trial.rank, default=None)

    # Growing until a rule is good enough, and pruning while it stays so

    def _upwards(self) -> Trial | None:
        rule, goal = self._search.simplest(), self._loss
        for _ in range(_MOST_FAILED_ROUNDS):
            rule, is_stuck = self._grown_to(goal, rule)
            if self._search.sample.cost(rule) >= UNAVAILABLE or self._monitor.out_of_time():
                return None
            trial = self._trial_of(rule)
            if trial is not None:
                if trial.loss <= self._loss:
                    return trial
                if is_stuck:
                    return None
                self._evidence.add_mistakes(trial)
            polished = self._search.polished(rule)
            if trial is not None and tidied(polished, self._evidence.sample) in self._trials:
                goal = min(goal, 0.9 * self._search.sample.cost(polished))
            rule = polished
        return None

    def _grown_to(self, goal: float, rule: Rule) -> tuple[Rule, bool]:
        """The rule, grown until the sample puts its loss within the goal; and if it fell short."""
        search, shortest = self._search, self._shortest
        longest = math.inf if shortest is None else shortest.written.length + _OVERSHOOT
        self._note([rule])
        while search.sample.cost(rule) > goal + 2 * search.sample.negligible:
            longer = [each for each in search.grown(rule) if len(each.cases) <= self._max_cases]
            longer = [each for each in longer if each.length <= longest]
            if not longer or self._monitor.out_of_time():
                return search.polished(rule), True
            self._note(longer)
            good = [each for each in longer if search.sample.cost(each) <= goal]
            rule = min(good, key=lambda each: (each.length, search.score(each)), default=longer[0])
        return search.polished(rule), False

    def _downwards(self, trial: Trial) -> None:
        """Try shorter rules: those that pruning gives, and those that were met on the way up."""
        while self._has_spare_trials:
            self._note(self._search.pruned(trial.rule))
            candidates = self._best_shorter_than(trial.rule.length)[: self._effort.breadth]
            hopeful = (rule for rule in candidates if self._is_hopeful(rule))
            shorter = (self._tuned_trial(rule) for rule in hopeful)
            good = next((each for each in shorter if each and each.loss <= self._loss), None)
            if good is None or good.rule.length >= trial.rule.length:
                break
            trial = good
        if self._effort is THOROUGH:
            self._tuned_trial(trial.rule)

    def _is_hopeful(self, rule: Rule) -> bool:
        slack = 10 * _NEAR_MISS if self._effort is THOROUGH else 1.5
        return self._has_spare_trials and self._search.sample.cost(rule) <= slack * self._loss

    @property
    def _has_spare_trials(self) -> bool:
        return len(self._trials) < self._effort.n_trials and not self._monitor.out_of_time()

    def _tuned_trial(self, rule: Rule) -> Trial | None:
        """Try a rule. If it comes near, improve it by its own Q values, as in policy iteration."""
        trial = self._available_trial(rule)
        for _ in range(_MOST_TUNINGS if self._effort is THOROUGH else 0):
            if trial is None or trial.solution is None or trial.rule in self._tuned:
                break
            if not 0 < trial.loss <= _NEAR_MISS * self._loss or not self._has_spare_trials:
                break
            self._tuned.add(trial.rule)
            search = self._search_on(self._evidence.around(trial.solution))
            tuned = self._available_trial(search.polished(trial.rule))
            if tuned is None or tuned.loss >= trial.loss:
                break
            trial = tuned
        return trial

    # The sizes to show beside the shortest

    def _other_sizes(self) -> None:
        """Evaluate the rule of one case, a longer rule that loses much less, and some between."""
        shortest = self._shortest
        if shortest is None:
            return
        others = self._best_shorter_than(shortest.rule.length)
        others = [*others[-1:], *others[:-1]]
        if shortest.loss > 0 and self._has_spare_trials:
            others.insert(1, self._beyond(shortest.rule))
        for rule in others[: self._effort.n_other_sizes]:
            trial = None if self._monitor.out_of_time() else self._available_trial(rule)
            is_surprise = trial is not None and trial.loss > 2 * self._search.sample.cost(rule)
            if trial is not None and is_surprise and self._effort is THOROUGH:
                self._evidence.add_mistakes(trial)
                self._available_trial(self._search.polished(rule))

    def _beyond(self, rule: Rule) -> Rule:
        search = self._search
        goal = search.sample.cost(rule) / 10
        for _ in range(self._effort.breadth):
            longer = search.grown(rule) if search.sample.cost(rule) > goal else []
            if not longer or len(longer[0].cases) > self._max_cases:
                break
            rule = longer[0]
        return rule

    def _note(self, rules: list[Rule]) -> None:
        for rule in rules:
            self._by_length.setdefault(rule.length, []).append(rule)

    def _best_shorter_than(self, length: float) -> list[Rule]:
        """The best that was met of each length, if no shorter one is better. The longest leads."""
        search, front, least = self._search, [], UNAVAILABLE
        for own in sorted(each for each in self._by_length if each < length):
            rule = min(self._by_length[own], key=search.score)
            if (cost := search.sample.cost(rule)) < least:
                front.append(rule)
                least = cost
        return front[::-1]

    # Exact evaluation

    def _trial_of(self, rule: Rule) -> Trial | None:
        """The rule's exact loss. If it is not available somewhere, the sample learns of that."""
        for _ in range(_MOST_FAILED_ROUNDS):
            tidy = tidied(rule, self._evidence.sample)
            if tidy in self._trials:
                return self._trials[tidy]
            try:
                self._trials[tidy] = tried(rule, tidy, self._optimum, self._evaluate)
            except Unavailable as failure:
                self._evidence.add_unavailable(failure.places)
                if self._search.sample.cost(rule) >= UNAVAILABLE:
                    break
            else:
                return self._trials[tidy]
        return None

    def _available_trial(self, rule: Rule) -> Trial | None:
        """As `_trial_of`, but where the rule is not available, try once to mend it."""
        if (trial := self._trial_of(rule)) is not None:
            return trial
        mended = self._search.polished(rule)
        return self._trial_of(mended) if self._search.sample.cost(mended) < UNAVAILABLE else None
