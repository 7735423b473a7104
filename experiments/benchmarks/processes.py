"""A whole process as a contender."""

import os
import subprocess
import sys
from collections.abc import Callable

from numpy.typing import ArrayLike

NO_CACHE = {"JAX_ENABLE_COMPILATION_CACHE": "false"}

# A process inherits its parent's peak memory, so a small one stands between.
_GO_BETWEEN = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, sys.argv[1:]), 0)
print("", usage.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Command:
    """`python ARGUMENTS`, whose output `answer` reads. Only its first run has no compile cache."""

    def __init__(self, *arguments: object, answer: Callable[[str], ArrayLike]) -> None:
        self.arguments, self.answer = [str(argument) for argument in arguments], answer
        self.environment = {**os.environ, **NO_CACHE}
        self.peak_bytes = 0

    def __call__(self) -> ArrayLike:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _GO_BETWEEN, sys.executable, *self.arguments],
            env=self.environment,
            capture_output=True,
            text=True,
        )
        complaint, _, kilobytes = done.stderr.rpartition(" ")
        if done.returncode:
            raise RuntimeError(f"exit status {done.returncode}: {complaint.strip()}")
        self.peak_bytes = 1024 * int(kilobytes)
        self.environment = {k: v for k, v in os.environ.items() if k not in NO_CACHE}
        return self.answer(done.stdout)


def jaxtests(*arguments: object, answer: Callable[[str], ArrayLike]) -> Command:
    return Command("-m", "jaxtests", *arguments, answer=answer)


def script(source: str) -> Command:
    """A program whose last line of output is its answer: numbers with spaces between."""
    return Command("-c", source, answer=lambda out: [*map(float, out.splitlines()[-1].split())])
