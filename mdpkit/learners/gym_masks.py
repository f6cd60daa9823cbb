"""Finding an environment's action mask, and reading it in each of the forms that masks take."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import SpecError, input_error
from mdpkit.base.text import quote, shorten
from mdpkit.model.gym_spaces import Numbering


def mask_method_of(env: Any) -> Callable[[], Any] | None:
    """Return the method `action_masks` of an environment or of one that it wraps, if any has it."""
    while not hasattr(env, "action_masks") and hasattr(env, "env"):
        env = env.env
    return env.action_masks if callable(getattr(env, "action_masks", None)) else None


def mask_of(method: Callable[[], Any] | None, observation: Any, info: Mapping[str, Any]) -> Any:
    """Return the mask in `info`, in the observation, or from the environment's method, or None."""
    for holder in (info, observation):
        for key in ("action_mask", "action_masks") if isinstance(holder, Mapping) else ():
            if holder.get(key) is not None:
                return holder[key]
    return None if method is None else method()


def allowed_by(mask: Any, actions: Numbering) -> Array:
    """Return whether the mask allows each action, in the order of their numbers.

    The mask may be what the space's own `sample` takes; an array with an item for each whole
    action; or the masks of a `MultiDiscrete` space's parts, as the rows of an array or end to end.
    """
    if mask is None:
        return np.ones(actions.size, bool)
    if actions.kind in ("Tuple", "Dict") and isinstance(mask, tuple | Mapping):
        return _allowed_by_subspaces(mask, actions)
    part_sizes = [len(part) for part in actions.parts]
    if actions.kind == "MultiDiscrete" and isinstance(mask, tuple | list):
        part_masks = _innermost(mask)
        if [np.shape(part) for part in part_masks] == [(size,) for size in part_sizes]:
            return _joint(part_masks)
    return _allowed_by_array(mask, actions, part_sizes)


def no_action_allowed(observation: Any) -> SpecError:
    """Return the error for a mask that leaves nothing to choose from."""
    return input_error(f"the mask allows no action for the observation {quote(observation)}")


def _allowed_by_subspaces(mask: tuple[Any, ...] | Mapping[Any, Any], actions: Numbering) -> Array:
    """Read the mask of a `Tuple` or `Dict` space that has a mask, or None, for each subspace."""
    if isinstance(mask, Mapping):
        if actions.kind != "Dict" or set(mask) - set(actions.space):
            raise _unreadable(mask, actions)
        part_masks = [mask.get(key) for key in actions.space]
    else:
        part_masks = list(mask)
    if len(part_masks) != len(actions.parts):
        raise _unreadable(mask, actions)
    allowed_by_part = []
    for part_mask, subspace in zip(part_masks, actions.parts, strict=True):
        assert isinstance(subspace, Numbering)
        allowed_by_part.append(allowed_by(part_mask, subspace))
    return _joint(allowed_by_part)


def _allowed_by_array(mask: Any, actions: Numbering, part_sizes: list[int]) -> Array:
    """Read a mask that is one array. If it can be read in two ways, they must agree."""
    try:
        array = np.asarray(mask, float)
    except (TypeError, ValueError):
        raise _unreadable(mask, actions) from None
    if actions.kind == "MultiBinary" and array.size == len(part_sizes):
        # Gymnasium's rule: 0 and 1 fix a bit, and 2 leaves it free.
        return _joint([(bit != 1, bit != 0) for bit in array.flat])

    shape = np.squeeze(array).shape
    readings = []
    # It may have an item for each whole action, flat or with an axis for each part.
    grid_shape = tuple(size for size in part_sizes if size > 1)
    if array.size == actions.size and shape in ((), (actions.size,), grid_shape):
        readings.append(array.ravel() != 0)
    # It may have a mask for each part, end to end or as its rows.
    if array.size == sum(part_sizes) and (len(shape) <= 1 or set(part_sizes) == {array.shape[-1]}):
        part_masks = np.split(array.ravel(), np.cumsum(part_sizes)[:-1])
        readings.append(_joint(part_masks))

    if not readings or not np.isin(array, (0, 1)).all():
        raise _unreadable(mask, actions)
    if not np.array_equal(readings[0], readings[-1]):
        raise _unreadable(mask, actions, "could be one for whole actions or one for each part of")
    return np.asarray(readings[0])


def _innermost(mask: Any) -> list[Any]:
    """Return the innermost masks of nested tuples or lists, in order."""
    is_nested = isinstance(mask, tuple | list) and any(
        isinstance(part, tuple | list | np.ndarray) for part in mask
    )
    if is_nested:
        return [inner for part in mask for inner in _innermost(part)]
    return [mask]


def _joint(part_masks: list[Any]) -> Array:
    """Return the mask of whole actions, each of which is allowed if all of its parts are."""
    allowed_by_part = (np.asarray(part_mask, bool) for part_mask in part_masks)
    return np.ravel(reduce(np.logical_and.outer, allowed_by_part))


def _unreadable(mask: Any, actions: Numbering, finding: str = "does not fit") -> SpecError:
    return input_error(
        f"the action mask {shorten(repr(mask))} {finding} the space {actions.space}",
        remedy="Give it in the form that action_space.sample(mask) takes, "
        "with 1 for an action that is allowed.",
    )
