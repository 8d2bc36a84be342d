"""`helm upgrade --reuse-values` renders the templates with only the values that an older release had."""

import re
import shutil

import pytest

from tests.chart.rendering import CHART, CHECKOUT, SCENARIOS, render, scenario, template

RELEASED = sorted((CHECKOUT / "tests/released/values").iterdir())
PARTS = "admission", "repack", "expander", "queue", "recorder"
CHANGES = {
    "nothing": (),
    "off": ("--set=mode=off",),
    "every part": ("--set=repack.apply=true", *(f"--set={part}.enabled=true" for part in PARTS)),
    **{name: (scenario(name),) for name in SCENARIOS},
}


@pytest.fixture(scope="module", params=RELEASED, ids=lambda path: path.stem)
def reusing(request, tmp_path_factory):
    chart = shutil.copytree(CHART, tmp_path_factory.mktemp("upgrade") / "podberth")
    shutil.copy(request.param, chart / "values.yaml")
    return chart


def names(items):
    return {(item["kind"], item["metadata"]["name"]) for item in items}


@pytest.mark.parametrize("flags", CHANGES.values(), ids=CHANGES)
def test_a_releases_values_give_the_same_objects_with_no_setting_left_blank(reusing, flags):
    assert names(render(*flags, chart=reusing)) == names(render(*flags))
    assert (
        re.findall(r".*(?:<nil>|<no value>|%!|- \"?--[\w-]+=\"?$).*", template(*flags, chart=reusing), re.M)
        == []
    )
