"""The features of a Gymnasium environment's observations, worked out one at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, Matrix, freeze
from mdpkit.base.errors import SpecError, input_error
from mdpkit.base.text import counted, quote
from mdpkit.learners.features import supplied
from mdpkit.learners.features.kinds import Kind
from mdpkit.learners.features.layout import Layout
from mdpkit.learners.features.space_axes import Flattening, example_values
from mdpkit.learners.features.supplied import FeaturesLike
from mdpkit.model.gym_spaces import Numbering

_MATRIX_EXAMPLES = 256


@dataclass(frozen=True, eq=False)
class Encoder:
    """The features of the members of an observation space.

    Attributes:
        size: The number of features.
        width: The most that `encode` gives for one observation.
        names: What each feature is called.
        description: A few words for output, such as "fourier (order 5)".
        examples: The features of some observations from all over the space, a row for each.
        encode: Gives the ascending indices of an observation's features, and their amounts. All
            other features are 0. Later calls leave these arrays alone, and so must the caller.
        made_from: The arguments of `encoder_of`.
    """

    size: int
    width: int
    names: Sequence[str]
    description: str
    examples: Matrix
    encode: Callable[[Any], tuple[Array, Array]]
    made_from: tuple[Any, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle what it is made from, since `encode` is a closure."""
        return encoder_of, self.made_from


def encoder_of(space: Any, given: FeaturesLike) -> Encoder:
    """Prepare the features of a space's observations.

    Args:
        space: A `Box`, `Discrete`, `MultiDiscrete` or `MultiBinary`, or a `Tuple` or `Dict` of
            them.
        given: A kind, such as `Tiles()` or `"tiles:tilings=4"`; a function from an observation to
            a vector; or for a finite space, a matrix with a row for each observation.

    Raises:
        SpecError: If the features are not valid, and `LimitError` if they are too many.
    """
    flattening = Flattening(space)
    if not len(flattening.lows):
        raise input_error(f"the space {space} holds no numbers to make features of")
    if kind := supplied.as_kind(given):
        encoder = _of_kind(flattening, kind)
    elif callable(given):
        encoder = _of_function(flattening, given)
    else:
        encoder = _of_matrix(space, given)
    return replace(encoder, made_from=(space, given))


def _of_kind(flattening: Flattening, kind: Kind) -> Encoder:
    axes = flattening.axes()
    layout = Layout(kind, axes)
    basis, scale, vector_of = layout.basis, layout.scale, flattening.vector
    n_values = len(axes)
    positions = None if layout.positions == list(range(n_values)) else np.array(layout.positions)

    def encode(observation: Any) -> tuple[Array, Array]:
        try:
            values = vector_of(observation)
        except (LookupError, TypeError, ValueError):
            message = "an observation must have the form of the observation space"
            raise input_error(message, witness=_where(observation)) from None
        if len(values) != n_values:
            message = f"an observation has {counted(len(values), 'number')}, not {n_values}"
            raise input_error(message, witness=_where(observation))
        if positions is not None:
            values = values[positions]
        if not math.isfinite(sum(values.tolist())):
            raise input_error("an observation must be finite", witness=_where(observation))
        return basis.at(scale(values))

    examples = layout.matrix(list(example_values(layout.axes).T))
    return Encoder(basis.size, basis.width, layout.names, layout.description, examples, encode)


def _of_function(flattening: Flattening, function: Callable[[Any], Any]) -> Encoder:
    from scipy.sparse import csr_array

    vectors = _example_vectors(flattening, function)
    size = vectors.shape[1]

    def encode(observation: Any) -> tuple[Array, Array]:
        vector = supplied.vector_of(function(observation), size, lambda: _where(observation))
        indices = vector.nonzero()[0]
        amounts = vector[indices]
        if not np.isfinite(amounts).all():
            supplied.check_finite(csr_array(vector[None]), names, lambda _: _where(observation))
        return indices, amounts

    names = supplied.numbered(size)
    description = supplied.function_description(function, size)
    return Encoder(size, size, names, description, csr_array(vectors), encode)


def _example_vectors(flattening: Flattening, function: Callable[[Any], Any]) -> Array:
    """Call a function on examples. It may fail on some, which the environment may never give."""
    vectors: list[Array] = []
    failure: Exception | None = None
    examples = example_values(flattening.axes())
    for values in np.where(flattening.is_whole, examples.round(), examples):
        observation = flattening.member(values)
        try:
            with np.errstate(all="ignore"):
                result = function(observation)
        except Exception as error:
            error.add_note(f"The function of features failed {_where(observation)}.")
            failure = failure or error
            continue
        size = len(vectors[0]) if vectors else None
        vectors.append(supplied.vector_of(result, size, partial(_where, observation)))
    finite = [vector for vector in vectors if np.isfinite(vector).all()]
    if not finite:
        raise failure or input_error("the function gave no finite features for any example")
    return np.array(finite)


def _of_matrix(space: Any, given: Any) -> Encoder:
    try:
        numbering = Numbering(space)
    except SpecError:
        raise input_error(
            f"the space {space} is not discrete, so its features cannot be a matrix",
            remedy='Give a kind such as "tiles", or a function of the observation.',
        ) from None
    matrix, names = supplied.matrix_of(given, numbering.size, "observation")
    supplied.check_finite(matrix, names, lambda row: _where(numbering[row]))
    indices, amounts = freeze(matrix.indices.astype(np.int64)), freeze(matrix.data)
    offsets = matrix.indptr

    def encode(observation: Any) -> tuple[Array, Array]:
        row = numbering.index(observation)
        own = slice(offsets[row], offsets[row + 1])
        return indices[own], amounts[own]

    spread = np.linspace(0, numbering.size - 1, _MATRIX_EXAMPLES).round().astype(np.int64)
    longest = np.argmax(matrix.multiply(matrix).sum(axis=1))
    examples = matrix[np.union1d(spread, [longest])]
    description = f"a matrix ({counted(len(names), 'feature')})"
    return Encoder(len(names), int(np.diff(offsets).max()), names, description, examples, encode)


def _where(observation: Any) -> str:
    return f"at the observation {quote(observation)}"
