from pathlib import Path


def test_check(command):
    model = "import jaxtests as jt\nmodel = jt.models.poisson()\n"
    Path("right.py").write_text(model + "def score(p, y): return y / p['rate'] - 1")
    Path("wrong.py").write_text(model + "def score(p, y): return y / p['rate']")
    assert "no check failed" in command("check", "right.py")[1]
    assert command("check", "wrong.py", "--json")[0] == 1
    assert "unknown model" in command("check", "right.py", "--model", "modle")[1]
