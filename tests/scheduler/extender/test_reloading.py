import shutil

import pytest

from podberth_model.network import folder
from podberth_scheduler.extender.metrics import ExtenderMetrics
from podberth_scheduler.extender.reloading import Models
from tests.scheduler.rig import write_model


class Served:
    def __init__(self, path):
        self.metrics = ExtenderMetrics()
        self.models = Models(str(path), self.metrics)
        self.placers = [self.models.load()]

    def look(self):
        """The digest that serves after one look, and whether the folder is refused."""
        self.models.reload(self.placers.append)
        samples = {s.name: s for family in self.metrics.registry.collect() for s in family.samples}
        assert samples["podberth_model_info"].labels["digest"] == self.placers[-1].model.digest
        return self.placers[-1].model.digest, samples["podberth_model_refused"].value


def test_a_changed_folder_is_swapped_in_and_an_unchanged_one_is_left_alone(tmp_path):
    first = write_model(tmp_path, 1)
    served = Served(tmp_path)
    assert (served.look(), len(served.placers)) == ((first, 0), 1)
    second = write_model(tmp_path, 0.5)
    assert served.look() == (second, 0) != (first, 0)


def test_the_symlink_swap_of_a_config_map_is_seen(tmp_path):
    write_model(tmp_path / "..old", 1)
    second = write_model(tmp_path / "..new", 0.5)
    (tmp_path / "..data").symlink_to("..old")
    for name in (folder.MANIFEST, folder.MODULE, folder.WEIGHTS):
        (tmp_path / name).symlink_to(f"..data/{name}")
    served = Served(tmp_path)
    (tmp_path / "..data_tmp").symlink_to("..new")
    (tmp_path / "..data_tmp").replace(tmp_path / "..data")
    shutil.rmtree(tmp_path / "..old")
    assert served.look() == (second, 0)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (shutil.rmtree, "not a model folder"),
        (lambda path: (path / folder.WEIGHTS).write_bytes(b"half"), "corrupt"),
        (lambda path: (path / folder.MANIFEST).write_text('{"format_version": 99}'), "incompatible"),
    ],
)
def test_a_bad_folder_leaves_the_old_model_serving_until_it_is_good_again(tmp_path, caplog, spoil, cause):
    first = write_model(path := tmp_path / "model", 1)
    served = Served(path)
    spoil(path)
    assert served.look() == served.look() == (first, 1)
    assert caplog.text.count(cause) == 1
    second = write_model(path, 0.5)
    assert served.look() == (second, 0)
