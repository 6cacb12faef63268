"""The code in the README, the docs and the examples runs."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(example, tmp_path):
    assert subprocess.check_output([sys.executable, example], cwd=tmp_path)


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if blocks(page, "python")]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_a_pages_python_runs(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, check=True)


def test_the_readmes_commands_run(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    commands = re.findall(r"\bregionc ([^&#\n]+)", "".join(blocks(ROOT / "README.md", "sh")))
    assert commands
    for command in commands:
        subprocess.run([sys.executable, "-m", "regionc", *shlex.split(command)], cwd=tmp_path, check=True)


@pytest.mark.skipif(not hasattr(np, "matvec"), reason="the table has the functions of NumPy 2.2")
def test_the_table_of_numpys_functions_is_current():
    subprocess.run([sys.executable, ROOT / "tools" / "list_functions.py"], check=True)
