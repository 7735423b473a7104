import os
import signal
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import jaxtests as jt
from tests.examples import LOGISTIC

REPS = 40_000


def assert_rate(test, exact):
    assert (abs(test.rate - exact) <= 4 * np.sqrt(exact * (1 - exact) / test.reps)).all()


def coin(**options):
    return jt.power(
        jt.models.bernoulli(),
        **{"truth": {"p": 0.1}, "null": {"p": 0.3}, "n": 19, "reps": REPS, **options},
    )


def test_bernoulli_against_exact_enumeration():
    study, k = coin(alpha=[0.01, 0.05]), np.arange(20)
    p, mass = k / 19, stats.binom.pmf(k, 19, 0.1)
    with np.errstate(divide="ignore"):
        wald = np.where(p % 1 == 0, np.nan, 19 * (p - 0.3) ** 2 / (p * (1 - p)))
    exact = {
        "lr": 38 * (special.rel_entr(p, 0.3) + special.rel_entr(1 - p, 0.7)),
        "score": 19 * (p - 0.3) ** 2 / 0.21,
        "wald": wald,
    }
    for name, statistic in exact.items():
        assert_rate(getattr(study, name), (statistic >= stats.chi2.isf([[0.01], [0.05]], 1)) @ mass)
    assert study.lr.failed == study.score.failed == 0
    assert abs(study.wald.failed - REPS * mass[0]) < 4 * np.sqrt(REPS * mass[0])
    assert_allclose(study.wald.rate_bounds[1], study.wald.rate + study.wald.failed / REPS)
    assert_allclose(study.lr.se, np.sqrt(study.lr.rate * (1 - study.lr.rate) / REPS))
    assert "rate_high" in str(study)
    assert len(study.plot().lines) == 4


def test_failed_replicates_replay():
    study = coin()
    assert len(study.wald.failed_indices) == 100
    for index in study.wald.failed_indices[:5]:
        y, x = study.replicate(index)
        assert (y.tolist(), x) == ([0] * 19, None)


def test_draws_depend_on_the_seed_and_not_on_reps():
    few, many, other = coin(reps=1000), coin(), coin(seed=1)
    assert_array_equal(
        few.wald.failed_indices, many.wald.failed_indices[: len(few.wald.failed_indices)]
    )
    assert not np.array_equal(many.wald.failed_indices, other.wald.failed_indices)


def test_fixed_design_against_the_noncentral_f(rng):
    def logpdf(params, y, x):
        return jax.scipy.stats.norm.logpdf(y, x @ params["beta"], params["sd"])

    def sample(key, params, x):
        return x @ params["beta"] + params["sd"] * jax.random.normal(key)

    model = jt.Model(logpdf, {"beta": jt.real([0.0, 0.0]), "sd": jt.positive()}, sample=sample)
    x = np.column_stack([np.ones(12), rng.normal(size=12)])
    study = jt.power(
        model, truth={"beta": [5.0, 1.5], "sd": 2.0}, null={"beta": {1: 0.0}}, x=x, reps=10_000
    )
    critical, law = stats.chi2.isf(0.05, 1), stats.ncf(1, 10, 12 * x[:, 1].var() * 1.5**2 / 4)
    assert_rate(study.lr, law.sf(10 * np.expm1(critical / 12)))
    assert_rate(study.score, law.sf(10 * critical / (12 - critical)))
    assert_rate(study.wald, law.sf(10 * critical / 12))
    assert not study.is_size


def test_covariate_sampler_agrees_with_numpy_data_and_replays(rng):
    def row(key):
        return jnp.array([1.0, jax.random.normal(key)])

    null = {"beta": {1: 0.0}}
    study = jt.power(LOGISTIC, truth={"beta": [-0.5, 0.6]}, null=null, n=45, x=row, reps=REPS)
    xs = np.stack([np.ones((REPS, 45)), rng.normal(size=(REPS, 45))], axis=-1)
    theirs = jt.trinity(
        LOGISTIC, rng.logistic(size=(REPS, 45)) < xs @ [-0.5, 0.6], xs, null=null, batched=True
    )
    assert abs(study.lr.rate - np.mean(theirs.lr.pvalue < 0.05)) < 4 * np.sqrt(2) * study.lr.se

    few = jt.power(LOGISTIC, truth={"beta": [-0.5, 0.6]}, null=null, n=45, x=row, reps=60)
    ys, xs = map(np.stack, zip(*map(few.replicate, range(60)), strict=True))
    assert few.wald.rejections == np.sum(
        jt.trinity(LOGISTIC, ys, xs, null=null, batched=True).wald.pvalue < 0.05
    )


def test_a_rare_failure_is_counted_and_the_run_finishes():
    def sample(key, params):
        u = jax.random.uniform(key)
        return jnp.where(u < 2e-5, jnp.nan, -jnp.log(u) / params["rate"])

    model = jt.Model(
        lambda p, y: jnp.log(p["rate"]) - p["rate"] * y, {"rate": jt.positive()}, sample=sample
    )
    study = jt.power(
        model, truth={"rate": 1.0}, null={"rate": 1.0}, n=5, reps=100_000, information="observed"
    )
    assert 0 < study.lr.failed == study.lr.failed_by_status[jt.Status.INVALID_DATA] < 30
    assert all(np.isnan(study.replicate(index)[0]).any() for index in study.lr.failed_indices)


def test_new_values_and_nearby_sizes_compile_nothing(compiles):
    coin()
    compiles.clear()
    coin(truth={"p": 0.6}, null={"p": 0.5}, n=20, reps=777, alpha=[0.1, 0.2], seed=9)
    assert compiles == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 5}, "between 0 and 1"),
        ({"alpha": []}, "one or more levels"),
        ({"reps": 0}, "reps must be a whole number"),
        ({"reps": 2**32 + 1}, "reps must be a whole number"),
        ({"n": 2.5}, "n must be a whole number"),
        ({"n": None}, "n must be a whole number"),
        ({"seed": "a"}, "seed must be"),
        ({"truth": {}}, "lacks p"),
        ({"truth": {"p": 1.5}}, "between 0 and 1"),
        ({"truth": {"pp": 0.5}}, "Did you mean 'p'"),
        ({"settings": {"dropout": 1}}, "no argument named settings"),
        ({"x": np.ones(19)}, "takes no covariates"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(jt.InputError, match=message):
        coin(**options)


def test_a_model_without_a_sampler():
    with pytest.raises(jt.ModelError, match="needs a sampler"):
        jt.power(
            jt.Model(lambda p, y: p["a"], {"a": jt.real()}), truth={"a": 0}, null={"a": 0}, n=5
        )


_STUDY = """
import re, jaxtests as jt
def study(reps, **options):
    one = {"rate": 1.0}
    jt.power(jt.models.exponential(), truth=one, null=one, n=2, reps=reps, **options)
def peak():
    # Not getrusage, whose peak a child inherits from its parent.
    return int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.slow
def test_memory_does_not_grow_with_replicates():
    script = _STUDY + "study(100_000); print(peak()); study(10_000_000); print(peak())"
    few, many = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    # One float64 kept for each replicate would add 80 MB, which is over 15%.
    assert many < 1.05 * few


def test_long_work_shows_a_bar_and_stops_on_ctrl_c():
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    script += _STUDY + "study(2**32, progress=True)"
    environment = {**os.environ, "FORCE_COLOR": "1", "TERM": "xterm"}
    with subprocess.Popen(
        [sys.executable, "-c", script], stderr=subprocess.PIPE, env=environment
    ) as process:
        try:
            shown = b""
            while b"replicates" not in shown and (more := process.stderr.read1()):
                shown += more
            assert b"4,294,967,296 replicates" in shown
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
