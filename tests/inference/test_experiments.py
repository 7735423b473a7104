import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from experiments import classical, counting, hauck_donner, sizes


def test_sizes(tmp_path):
    table = sizes.main(tmp_path, reps=2000, sizes=(10,))
    calibrated = table[table["calibration"] == "99 refits"]
    assert np.all(abs(calibrated["rate"] - 0.05) < 4 * calibrated["se"])


def test_classical(tmp_path):
    table = classical.main(tmp_path, reps=4999)
    assert_allclose(table["lr"], table["lr_by_formula"])
    assert np.all((abs(table["bootstrap_p"] - table["classical_p"]) < 4 * table["se"])[:3])


def test_counting(tmp_path):
    found = counting.main(tmp_path, reps=19_999)
    # Li and Ma's (1983) statistic.
    assert found["lr"] == pytest.approx(
        2 * (14 * np.log(4 * 14 / 29) + 15 * np.log(4 / 3 * 15 / 29))
    )
    assert found["sigmas"] == pytest.approx(found["lr"] ** 0.5, abs=0.15)
    assert 4 < found["limit"] < stats.gamma.ppf(0.95, 7) - 3


def test_hauck_donner(tmp_path):
    table = hauck_donner.main(tmp_path)
    assert table["wald"].idxmax() == 91
    assert table["lr"].is_monotonic_increasing
