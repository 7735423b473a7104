"""A progress bar that appears only when work turns out to be long."""

import contextlib
import sys
import time
from collections.abc import Callable
from typing import Self

_QUIET_SECONDS = 2.0


class Progress:
    """By default it is shown in a terminal or a notebook."""

    def __init__(self, count: int, wanted: bool | None = None, unit: str = "replicates") -> None:
        self.count, self._unit = count, unit
        self._wanted = (
            sys.stderr.isatty() or "ipykernel" in sys.modules if wanted is None else wanted
        )
        self._show: Callable[[], None] | None = None
        self._exits = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._began, self._reached = time.monotonic(), 0
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def reach(self, count: int) -> None:
        self._reached = max(self._reached, count)
        if self._show is not None:
            self._show()
        elif (
            self._wanted
            and time.monotonic() - self._began > _QUIET_SECONDS
            and self._reached < self.count
        ):
            import rich.console
            import rich.progress

            console = rich.console.Console(stderr=True)
            bar = self._exits.enter_context(rich.progress.Progress(console=console, transient=True))
            task = bar.add_task(
                f"{self.count:,} {self._unit}", total=self.count, completed=self._reached
            )
            self._show = lambda: bar.update(task, completed=self._reached)
