import numpy as np
import pytest

import jaxtests as jt
from jaxtests.base import mappings


@pytest.mark.skipif(not mappings._LIMIT.exists(), reason="only Linux limits mappings")
def test_distinct_models_do_not_pile_up_mappings(monkeypatch, tmp_path):
    limit = tmp_path / "max_map_count"
    limit.write_text("100\n")
    monkeypatch.setattr(mappings, "_LIMIT", limit)
    y = np.array([1.0, 2.0, 6.0])

    def held_after_fit(scale):
        model = jt.Model(lambda p, y: -((y - scale * p["mu"]) ** 2), {"mu": jt.real(0.0)})
        assert jt.fit(model, y).params["mu"] == pytest.approx(3 / scale)
        return mappings._HELD.read_bytes().count(b"\n")

    held = [held_after_fit(scale) for scale in (2.0, 3.0, 5.0, 7.0)]
    assert held[-1] - held[0] < 75  # Kept, each of these models adds 50 to 100.
