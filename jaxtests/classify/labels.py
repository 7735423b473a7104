"""Class labels: any number of classes, or an event and its absence."""

import itertools
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from jaxtests.decision.arguments import host_array
from jaxtests.support.errors import InputError, listing, unknown

MOST_CLASSES = 2000
_FEW_ROWS = 2000


def encode(given: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct labels, and each row's position among them."""
    labels = host_array(given, "labels")
    if labels.dtype.kind == "U" and isinstance(given, list | tuple):
        # NumPy would have turned a NaN or a number among text into text.
        labels = np.array(given, object)
    labels = labels[:, 0] if labels.ndim == 2 and labels.shape[1] == 1 else labels
    if labels.ndim != 1 or not len(labels):
        raise InputError(f"labels must have one entry for each row; got the shape {labels.shape}.")
    classes, codes = _small_integers(labels) or _factorise(labels)
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"labels has {len(classes):,} different values, and the limit is {MOST_CLASSES:,}. "
            "Check the order of the arguments, and that these are classes, not measurements."
        )
    return classes, codes


def _small_integers(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The usual labels need no sort."""
    if labels.dtype.kind not in "biuf" or not 0 <= labels.min() <= (top := labels.max()) < 256:
        return None
    codes = labels.astype(np.uint8)
    if labels.dtype.kind == "f" and not np.array_equal(codes, labels):
        return None
    found = np.flatnonzero([not codes.all(), top] if top <= 1 else np.bincount(codes))
    if len(found) <= top:
        codes = np.searchsorted(found, np.arange(int(top) + 1)).astype(np.uint8)[codes]
    return found.astype(labels.dtype), codes


def _factorise(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if labels.dtype.kind == "O" or len(labels) > _FEW_ROWS:
        import pandas as pd

        codes, found = pd.factorize(labels)
        is_missing = codes < 0
    else:
        found, codes = np.unique(labels, return_inverse=True)
        is_missing = labels != labels
    if is_missing.any():
        raise InputError(
            f"the label in row {is_missing.argmax():,} is missing (NaN). Leave such rows out."
        )
    try:
        order = np.argsort(found)
    except TypeError:
        raise InputError(
            f"labels mixes types ({listing(map(repr, found), 6)}). Make them all text or numbers."
        ) from None
    classes = found[order]
    if classes.dtype.kind == "O" and not isinstance(classes[0], str) and np.isscalar(classes[0]):
        classes = np.array(classes.tolist())
    return classes, np.argsort(order).astype(np.min_scalar_type(len(order)))[codes]


def read_classes(given: Any) -> tuple[np.ndarray, np.ndarray]:
    """Like `encode`, for labels to learn from."""
    classes, codes = encode(given)
    if len(classes) < 2:
        raise InputError(
            f"labels has only one class ({classes.tolist()[0]!r}); at least two are needed."
        )
    if classes.dtype.kind == "f" and (classes != np.round(classes)).any():
        raise InputError(
            f"labels looks continuous ({listing(classes, 4)}). Check the order of the arguments; "
            "if these are classes, pass them as text."
        )
    return classes, codes


def read_events(given: Any, event: Hashable | None) -> tuple[np.ndarray, Hashable]:
    """Which rows have the event, and its label. Only 0/1 and False/True need no `event`."""
    classes, codes = read_classes(given)
    levels = classes.tolist()
    if len(levels) > 2:
        raise InputError(
            f"labels has {len(levels):,} values ({listing(map(repr, levels), 6)}), and a ROC curve "
            f"needs two. For one class against the rest, pass labels == {levels[-1]!r}."
        )
    if event is None and levels != [0, 1]:
        raise InputError(
            f"labels has the values {listing(map(repr, levels))}. Say which one a high score "
            f"points to, as in event={levels[-1]!r}."
        )
    if event is not None and (not isinstance(event, Hashable) or event not in levels):
        if isinstance(event, str) and isinstance(levels[0], str):
            raise InputError(unknown("event", event, map(repr, levels)))
        raise InputError(f"event must be {levels[0]!r} or {levels[1]!r}; got {event!r:.60}.")
    position = 1 if event is None else levels.index(event)
    return codes == position, levels[position]


def positions_among(given: Any, classes: np.ndarray, *, allow_unseen: bool = False) -> np.ndarray:
    """Each label's position among the classes of a fit; -1 for others, if some are allowed."""
    found, codes = encode(given)
    known = {label: position for position, label in enumerate(classes.tolist())}
    positions = np.array([known.get(label, -1) for label in found.tolist()])
    if (positions.max() if allow_unseen else positions.min()) < 0:
        unseen = found.tolist()[positions.argmin()]
        raise InputError(f"labels has an {unknown('class', unseen, map(repr, known))}")
    return positions[codes]


def require_same_rows(name: str, count: int, labelled: int) -> None:
    if count != labelled:
        raise InputError(f"{name} has {count:,} rows, but labels has {labelled:,}.")


def require_same_order(**given: Any) -> None:
    """Rows are paired by position, which is a mistake if pandas objects hold them in two orders."""
    parts = {
        name if key is None else f"{name}[{key!r}]": part
        for name, whole in given.items()
        for key, part in (whole if isinstance(whole, Mapping) else {None: whole}).items()
    }
    indexes = [(name, part.index) for name, part in parts.items() if hasattr(part, "iloc")]
    for (name, index), (other, theirs) in itertools.pairwise(indexes):
        if len(index) == len(theirs) and not index.equals(theirs) and index.isin(theirs).all():
            raise InputError(
                f"{name} and {other} have the same index in different orders. Put them in one "
                "order with .loc, or pass .to_numpy() to pair their rows by position."
            )
