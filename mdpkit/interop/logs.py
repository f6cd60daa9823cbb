"""A listed spec from a log of observed transitions."""

import math
import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from mdpkit.limits import DEFAULT_LIMITS, Limits
from mdpkit.model.criterion import checked_criterion
from mdpkit.spec.read import read_text, without_collection
from mdpkit.spec.sheets import Sheet, read_sheet
from mdpkit.text import counted, listing, quote, suggest

_TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "wahr", "vrai"], True)
_TRUTHS |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "falsch", "faux", ""], False)
_ENDED = ("ended", "terminated", "done", "terminal")
_MOST_REWARDS = 10
"""One transition's different rewards stay separate outcomes up to this many, and beyond it become their mean."""


@dataclass(frozen=True)
class Estimate:
    spec: dict[str, Any]
    """What `from_spec` takes."""
    warnings: list[str]
    """Where the log says too little."""


@without_collection()
def estimate(
    log: str | os.PathLike[str],
    *,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    state: str = "state",
    action: str | None = None,
    reward: str | None = None,
    cost: str | None = None,
    next_state: str = "next_state",
    ended: str | None = None,
    thin: int = 10,
    limits: Limits = DEFAULT_LIMITS,
) -> Estimate:
    """The maximum-likelihood model of a CSV log. The keywords from `state` to `ended` name its columns.

    A pair that was seen fewer than `thin` times is reported.
    """
    checked = checked_criterion(discount, horizon, average)
    named = [column for column in (state, next_state, action, reward, cost, ended) if column is not None]
    remedy = "Name the columns with --state, --action, --reward or --cost, --next-state and --ended."
    sheet = read_sheet(os.fspath(log), read_text(os.fspath(log), limits), named, remedy)
    if not sheet.rows:
        raise sheet.mistake(None, "the log has no rows")
    objective, payoffs = _payoffs(sheet, reward, cost)
    ended = ended or next((name for name in _ENDED if sheet.position(name) is not None), None)
    sources, endings = sheet.filled(state), _endings(sheet, ended)
    has_actions = action is not None or any(sheet.cells("action"))
    actions = sheet.filled(action or "action") if has_actions else [""] * len(sources)
    targets = sheet.cells(next_state)
    for row in (k for k, (target, ends) in enumerate(zip(targets, endings, strict=True)) if not (target or ends)):
        raise sheet.mistake(row, f"the cell under {quote(next_state)} is empty, though the episode has not ended")
    if average and any(endings):
        raise sheet.mistake(endings.index(True), "a process that ends has no long-run average", "Use a discount.")
    left, entered = (
        dict.fromkeys(sources),
        dict.fromkeys(x for x, ends in zip(targets, endings, strict=True) if not ends),
    )
    end = next(name for k in range(len(sources) + 9) if (name := "end" + "_" * k) not in left and name not in entered)
    # Ending belongs to the outcome: a state that is also lived in cannot be terminal.
    targets = [
        end if ends and (not x or x in left or x in entered) else x for x, ends in zip(targets, endings, strict=True)
    ]
    rows, tries = _rows(Counter(zip(sources, actions, targets, payoffs, strict=True)), objective)
    unexplored = [name for name in entered if name not in left]
    terminal = [name for name in dict.fromkeys(targets) if name not in left]
    if average:
        rows += [{"from": name, **({"action": "stay"} if has_actions else {}), "to": name} for name in terminal]
    spec: dict[str, Any] = {"average": True} if average else {"discount": checked.discount, "horizon": checked.horizon}
    spec |= {
        "initial": _initial(sheet, sources),
        "terminal": None if average else terminal or None,
        "transitions": rows,
    }
    warnings = _warnings(tries, thin, unexplored, average)
    finals = {
        x: final for x, final in zip(targets, sheet.numbers("horizon_value")[0], strict=True) if final and x in left
    }
    if finals and horizon is not None and checked.discount:
        spec["horizon_value"] = {name: float(final) / checked.discount for name, final in finals.items()}
        warnings.append("Horizon values are known only for the states in which an episode of the log ran out of time.")
    elif finals:
        warnings.append("The log's horizon values are left out, since the criterion has no horizon.")
    warnings += ["The log has no column of actions, so the model has no choices."] * (not has_actions)
    warnings += ["The log has no column that says where an episode ended."] * (ended is None and not average)
    return Estimate({key: value for key, value in spec.items() if value is not None}, warnings)


def _payoffs(sheet: Sheet, reward: str | None, cost: str | None) -> tuple[str, list[float]]:
    given = {key: name for key, name in (("reward", reward), ("cost", cost)) if name is not None}
    given = given or {key: key for key in ("reward", "cost") if sheet.position(key) is not None}
    if len(given) != 1:
        remedy = f"Name one column with --reward or --cost. {suggest('reward', sheet.header)}"
        raise sheet.mistake(None, f"the log has {'both rewards and' if given else 'neither rewards nor'} costs", remedy)
    (objective, column), payoffs = given.popitem(), []
    # What `simulate` added for reaching the horizon belongs to the time, and not to the transition.
    for row, (payoff, final) in enumerate(zip(*sheet.numbers(column, "horizon_value"), strict=True)):
        if not isinstance(payoff, float) or isinstance(final, str):
            raise sheet.mistake(row, f"the cell under {quote(column)} must be a number, not {quote(payoff or '')}")
        payoffs.append(payoff - (final or 0.0))
    return objective, payoffs


def _endings(sheet: Sheet, column: str | None) -> list[bool]:
    cells = [text.lower() for text in sheet.cells(column or "ended")]
    for text in (text for text in dict.fromkeys(cells) if text not in _TRUTHS):
        raise sheet.mistake(
            cells.index(text), f"the cell under {quote(column)} must be true or false, not {quote(text)}"
        )
    return list(map(_TRUTHS.__getitem__, cells))


def _rows(
    seen: Counter[tuple[str, str, str, float]], objective: str
) -> tuple[list[dict[str, Any]], Counter[tuple[str, str]]]:
    grouped: dict[tuple[str, str], dict[str, dict[float, int]]] = defaultdict(lambda: defaultdict(dict))
    rows, tries = [], Counter[tuple[str, str]]()
    for (source, action, target, payoff), count in seen.items():
        grouped[source, action][target][payoff] = count
        tries[source, action] += count
    for (source, action), targets in grouped.items():
        for target, counts in targets.items():
            if len(counts) > _MOST_REWARDS:
                total = sum(counts.values())
                counts = {math.fsum(payoff * count for payoff, count in counts.items()) / total: total}
            start = {"from": source, **({"action": action} if action else {}), "to": target}
            rows += [{**start, "probability": n / tries[source, action], objective: x} for x, n in counts.items()]
    return rows, tries


def _initial(sheet: Sheet, sources: list[str]) -> dict[str, float] | None:
    """Known only where the log says which rows make an episode."""
    if not all(episodes := sheet.cells("episode")):
        return None
    firsts = Counter(dict(zip(reversed(episodes), reversed(sources), strict=True)).values())
    return {name: count / firsts.total() for name, count in firsts.items()}


def _warnings(tries: Counter[tuple[str, str]], thin: int, unexplored: list[str], average: bool) -> list[str]:
    warnings = []
    if rare := sorted((count, pair) for pair, count in tries.items() if count < thin):
        shown = listing((f"{' / '.join(filter(None, pair))} ({count})" for count, pair in rare), 12)
        warnings.append(
            f"Thinly observed: {counted(len(rare), 'state-action pair')} seen fewer than {thin} times: {shown}"
        )
    if unexplored:
        fate = "stays there for ever with no reward" if average else "stops there with the value 0"
        found = f"{counted(len(unexplored), 'state')} entered but never left: {listing(unexplored, 12)}"
        warnings.append(f"Unknown behaviour: {found}. Until you add rows, the model {fate}.")
    return warnings
