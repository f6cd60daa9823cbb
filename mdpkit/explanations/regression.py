"""Guesses of a linear formula for a choice, from the values that the solution gives it."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.explanations.prices import excess_of, priced
from mdpkit.explanations.terms import Parts, Term

_N_SINGLE_TERMS = 4
_MOST_PARTS = 3


def linear_guesses(
    terms: Sequence[Term], values: Array, targets: Array, weights: Array
) -> Iterator[Parts]:
    """Yield sums that differ from the targets by about a constant, by weighted least squares.

    First come those whose coefficients are 1 or -1, as in order-up-to. Then come those with any
    coefficients, by forward selection. `values` has a column for each term.
    """
    weights = weights / weights.sum()
    table = np.column_stack([values, targets])
    table = (table - weights @ table) * np.sqrt(weights)[:, np.newaxis]
    covariances = table.T @ table
    complexities = np.array([term.complexity for term in terms])
    prices = priced(np.ones(len(terms)), complexities, excess_of(complexities)) ** 3
    # A sum stands only alone, or one variable might come twice.
    prices_as_parts = np.where([term.is_compound for term in terms], np.inf, prices)
    for chosen in _with_unit_coefficients(covariances, prices, prices_as_parts):
        yield tuple((size, terms[column]) for size, column in chosen)
    alone = islice(_by_forward_selection(covariances, prices), 1)
    for columns, sizes in chain(alone, _by_forward_selection(covariances, prices_as_parts)):
        for digits in (1, 2):
            rounded = [float(f"{size:.{digits}g}") for size in sizes]
            yield tuple(
                (size, terms[at]) for size, at in zip(rounded, columns, strict=True) if size
            )


def _with_unit_coefficients(
    covariances: Array, prices: Array, prices_as_parts: Array
) -> Iterator[list[tuple[float, int]]]:
    n_terms = len(prices)
    signs, columns = np.repeat([-1.0, 1.0], n_terms), np.tile(np.arange(n_terms), 2)
    variance = covariances[-1, -1]
    noise = 1e-9 * (variance + 1e-9)
    # By how much each signed term changes the variance of the residual, alone and beside another.
    alone = np.diag(covariances)[columns] - 2 * signs * covariances[columns, -1]
    together = 2 * np.outer(signs, signs) * covariances[np.ix_(columns, columns)]
    singles = (np.maximum(variance + alone, 0) + noise) * prices[columns]
    for at in np.argsort(singles, kind="stable")[:_N_SINGLE_TERMS].tolist():
        yield [(float(signs[at]), int(columns[at]))]
    pairs = np.maximum(variance + alone + alone[:, np.newaxis] + together, 0) + noise
    pairs *= np.outer(prices_as_parts[columns], prices_as_parts[columns])
    pairs[columns[:, np.newaxis] >= columns] = np.inf
    if pairs.min() < singles.min():
        best = np.unravel_index(pairs.argmin(), pairs.shape)
        yield [(float(signs[at]), int(columns[at])) for at in best]


def _by_forward_selection(covariances: Array, prices: Array) -> Iterator[tuple[list[int], Array]]:
    left, columns = covariances, []
    for _ in range(_MOST_PARTS):
        variances = np.diag(left)[:-1]
        is_new = (variances > 1e-9 * np.diag(covariances)[:-1]) & np.isfinite(prices)
        if not is_new.any() or left[-1, -1] <= 1e-9 * covariances[-1, -1]:
            return
        unexplained = left[-1, -1] - left[-1, :-1] ** 2 / np.where(is_new, variances, 1)
        scores = (np.maximum(unexplained, 0) + 1e-9 * left[-1, -1]) * prices
        column = int(np.argmin(np.where(is_new, scores, np.inf)))
        columns.append(column)
        left = left - np.outer(left[column], left[column]) / left[column, column]
        own = covariances[np.ix_(columns, columns)]
        yield list(columns), np.linalg.lstsq(own, covariances[columns, -1])[0]
