import re

import pytest

from podberth_model.dispatch.decision import SCHEMA as DISPATCH
from podberth_model.errors import ModelError
from podberth_model.network.folder import SHIPPED, load_model
from podberth_model.placement.features import PLACEMENT
from tests.scheduler.command import refusal, run

__all__ = ["refusal", "run"]


def opens(name, schema):
    try:
        load_model(name, schema)
    except ModelError:
        return False
    return True


@pytest.mark.parametrize(
    ("command", "schema"), [("repack plan", PLACEMENT), ("dispatch --member=a --namespace=a", DISPATCH)]
)
def test_an_unknown_model_is_refused_with_exactly_the_names_that_would_work(refusal, command, schema):
    offered = re.search(r"\((.+)\)", refusal(*command.split(), "--model=pakc"))[1].split(", ")
    assert set(offered) == {folder.name for folder in SHIPPED.iterdir() if opens(folder.name, schema)}
