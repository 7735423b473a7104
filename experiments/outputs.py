"""How an experiment writes its tables and figures."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure


def write(out: Path, files: dict[str, pd.DataFrame | Figure]) -> None:
    for name, content in files.items():
        if isinstance(content, Figure):
            content.savefig(out / name, dpi=120)
            plt.close(content)
        else:
            content.to_csv(out / name, index=False)
