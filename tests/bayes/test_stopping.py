import numpy as np
import pytest

import jaxtests as jt
from jaxtests import bayes
from jaxtests import sequential as seq


@pytest.mark.parametrize(
    ("options", "factor"),
    [
        ({"mean": 0.1}, lambda y: bayes.jzs_from_data(y, null=0.1)),
        (
            {"sd": 2.0, "scale": 0.5, "alternative": "greater"},
            lambda y: bayes.normal_factor(
                y.mean(), 2 / len(y) ** 0.5, scale=1, alternative="greater"
            ),
        ),
        (
            {"p": 0.25, "scale": 0.5},
            lambda y: bayes.proportion_factor(y.sum(), len(y), p=0.25, prior=bayes.Beta(1, 3)),
        ),
    ],
)
def test_the_monitor_stops_where_the_factor_first_crosses(rng, tmp_path, options, factor):
    y = 1.0 * (rng.random(400) < 0.4) if "p" in options else rng.normal(0.5, 1, 400)
    logs = {n: factor(y[:n]).log_bf10 for n in range(3, 401)}
    stop = next(n for n in logs if abs(logs[n]) >= np.log(10))
    monitor = seq.Monitor(seq.bayes_factor(**options, start=3))
    monitor.update(y[:4])
    assert monitor.statistic == pytest.approx(logs[4])
    monitor.save(tmp_path / "state.json")
    monitor = seq.Monitor.load(tmp_path / "state.json")
    monitor.update(y[4:])
    assert (monitor.decision, monitor.n) == ("reject" if logs[stop] > 0 else "accept", stop)
    assert "Bayes factor" in repr(monitor)


def test_a_true_null_is_rejected_at_most_once_in_reject():
    coin, rule = jt.models.bernoulli(), seq.bayes_factor(p=0.5, accept=0, max_n=500)
    exact = seq.exact(rule, coin, truth={"p": 0.5})
    assert 0.04 < exact.reject_rate < 0.1
    assert exact.undecided_rate == 0
    truth = {"mean": 0.0, "sd": 30.0}
    found = seq.simulate(seq.bayes_factor(max_n=100), jt.models.normal(), truth=truth, reps=4000)
    assert 0 < found.reject_rate < 0.1


def test_bad_thresholds():
    with pytest.raises(jt.InputError, match="accept < 1 < reject"):
        seq.bayes_factor(accept=10)
