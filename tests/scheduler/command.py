"""Fixtures that run the `podberth` command in this process."""

import os
import sys

import pytest

from podberth_scheduler import cli


@pytest.fixture
def run(monkeypatch, capsys):
    for name in [name for name in os.environ if name.startswith("PODBERTH_") and name != "PODBERTH_TOOLS"]:
        monkeypatch.delenv(name)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["podberth", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def refusal(run):
    def refusal(*arguments):
        status, printed, line = run(*arguments)
        assert (status, printed, line.count("\n")) == (2, "", 1)
        return line

    return refusal
