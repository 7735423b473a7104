import sys

import pytest

from jaxtests.front import cli


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run the command in an empty folder. Returns its status, and its output or its error."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        monkeypatch.setattr(sys, "argv", ["jaxtests", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        printed = capsys.readouterr()
        return stopped.value.code, printed.err if stopped.value.code else printed.out

    return invoke
