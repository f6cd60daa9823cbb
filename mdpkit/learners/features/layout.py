"""A kind of features laid out on some variables, which models and environments both use."""

from collections.abc import Sequence

import numpy as np

from mdpkit.base.arrays import Array, Matrix, csr, index_type
from mdpkit.base.text import listing
from mdpkit.learners.features.axes import Axis, Scale, chosen_axes
from mdpkit.learners.features.basis import Basis, LazyNames
from mdpkit.learners.features.kinds import Aggregate, Fourier, Kind, Polynomial, Tiles
from mdpkit.learners.features.series import fourier_basis, polynomial_basis
from mdpkit.learners.features.tilings import aggregate_basis, tiles_basis

_PIECE = 2**20
"""About how many numbers are worked on at once."""


class Layout:
    """The features of one kind, as functions of the variables' values.

    Attributes:
        positions: Which of the variables are used.
        axes: Those variables, with any ranges that the kind gives them.
        scale: Maps their values to the unit cube.
        basis: The features there.
        names: What each feature is called.
        description: The kind and its settings, for output.
    """

    def __init__(self, kind: Kind, axes: Sequence[Axis]) -> None:
        self.positions, self.axes = chosen_axes(axes, kind)
        self.scale = Scale(self.axes)
        self.basis = _basis_of(kind, self.axes)
        self.names = LazyNames(self.basis.size, self.basis.name_of)
        notes = [self.basis.settings]
        if len(self.axes) < len(axes):
            notes.append(f"on {listing((axis.name for axis in self.axes), 4)}")
        if unbounded := [axis.name for axis in self.axes if not axis.is_bounded]:
            notes.append(f"unbounded {listing(unbounded, 4)} squashed")
        self.description = f"{kind.name} ({'; '.join(notes)})"

    def matrix(self, columns: Sequence[Array]) -> Matrix:
        """The features of many points, given a column of values for each variable that is used."""
        height, width = len(columns[0]), self.basis.width
        indices = np.empty((height, width), index_type(max(self.basis.size, height * width)))
        amounts = np.empty((height, width))
        step = max(1, _PIECE // (width * len(columns)))
        for start in range(0, height, step):
            rows = slice(start, start + step)
            points = self.scale(np.column_stack([column[rows] for column in columns]))
            indices[rows], amounts[rows] = self.basis.at(points)
        offsets = np.arange(height + 1) * width
        matrix = csr(amounts.ravel(), indices.ravel(), offsets, self.basis.size)
        matrix.eliminate_zeros()
        return matrix


def _basis_of(kind: Kind, axes: Sequence[Axis]) -> Basis:
    if isinstance(kind, Tiles):
        return tiles_basis(kind, axes)
    if isinstance(kind, Aggregate):
        return aggregate_basis(kind, axes)
    if isinstance(kind, Fourier):
        return fourier_basis(kind, axes)
    assert isinstance(kind, Polynomial)
    return polynomial_basis(kind, axes)
