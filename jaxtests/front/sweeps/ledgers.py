"""Which replicates each cell has, and which it still needs."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from jaxtests.front.sweeps import kinds
from jaxtests.front.sweeps.outlines import Outline


class Piece(NamedTuple):
    """The tally of one cell's replicates from `first` up to `stop`."""

    key: str
    first: int
    stop: int
    tally: kinds.Tally
    seconds: float
    #: What computed it.
    device: str


class Account:
    """One cell's pieces, added up in order. Where they were cut makes no difference."""

    def __init__(self, outline: Outline, index: int) -> None:
        self.index, self.key = index, outline.cells[index].key
        self._kind, self._budget = kinds.named(outline.kind), outline.budget
        self._about = outline.cells[index].about
        self._goals = iter(self._budget.checks)
        self._goal = next(self._goals)
        #: The pieces that are not yet in `tally`, by their first replicate.
        self._waiting: dict[int, list[Piece]] = {}
        self._issued = 0
        self.reps = 0
        self.tally: kinds.Tally = None
        self.devices: set[str] = set()
        self.is_done = False
        self.failure: str | None = None

    @property
    def is_open(self) -> bool:
        return not self.is_done and self.failure is None

    def rows(self) -> list[kinds.Row]:
        reps = 0 if self._budget.is_exact else self.reps
        return self._kind.rows(self._about, self.tally, reps)

    def add(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            self._waiting.setdefault(piece.first, []).append(piece)
        while not self.is_done and (piece := self._usable(self.reps)):  # type: ignore[assignment]
            self.tally = self._kind.merge(self.tally, piece.tally) if piece.first else piece.tally
            self.reps = piece.stop
            self.devices.add(piece.device)
            if self._budget.splits:
                del self._waiting[piece.first]
            if self.reps == self._goal:
                self._goal = next(self._goals, 0)
                self.is_done = not self._goal or self.is_precise()
        if self.is_done:
            self._waiting.clear()

    def is_precise(self) -> bool:
        target = self._budget.target_se
        return target is None or self._kind.error(self.rows()) <= target

    def next_part(self, size: int) -> range | None:
        """About `size` replicates that are needed, and are neither here nor on their way."""
        first = max(self._issued, self.reps)
        while first < self._goal and (piece := self._usable(first)):
            first = piece.stop
        if not self.is_open or first >= self._goal:
            return None
        if not self._budget.splits:
            self._issued = self._goal
            return range(self._goal)
        ahead = (start for start in self._waiting if start > first and self._usable(start))
        end = min(ahead, default=self._goal)
        self._issued = end if end - first < 1.5 * size else first + size
        return range(first, self._issued)

    def _usable(self, first: int) -> Piece | None:
        """The longest piece that goes on from `first` without passing the next check."""
        if self._budget.splits:
            found = [piece for piece in self._waiting.get(first, ()) if piece.stop <= self._goal]
        else:
            found = [piece for piece in self._waiting.get(0, ()) if piece.stop == self._goal]
        return max(found, key=lambda piece: piece.stop, default=None)


class Ledger:
    """An account for each key. Cells with one key, which would give the same numbers, share it."""

    def __init__(
        self,
        outline: Outline,
        pieces: Mapping[str, list[Piece]] | None = None,
        failures: Mapping[str, str] | None = None,
    ) -> None:
        self.outline = outline
        self.accounts: dict[str, Account] = {}
        for index, entry in enumerate(outline.cells):
            if entry.key not in self.accounts:
                self.accounts[entry.key] = account = Account(outline, index)
                account.add((pieces or {}).get(entry.key, ()))
                account.failure = None if account.is_done else (failures or {}).get(entry.key)

    def by_cell(self) -> list[Account]:
        return [self.accounts[entry.key] for entry in self.outline.cells]

    def devices(self) -> list[Any]:
        return sorted(set().union(*(account.devices for account in self.accounts.values())))
