import re
import runpy
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def pages():
    return runpy.run_path(str(CHECKOUT / "docs" / "generate.py"))["pages"]()


@pytest.mark.parametrize("name", ["commands.md", "metrics.md", "chart-values.md", "reasons.md"])
def test_a_reference_page_says_what_the_code_does(pages, name):
    assert pages[CHECKOUT / "docs" / name] == (CHECKOUT / "docs" / name).read_text(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
