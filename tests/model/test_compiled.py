import subprocess
import sys

KERNEL = """
from podberth_model.compiled import kernel
from podberth_scratch_middle import SCALED

@kernel
def scaled():
    return SCALED
"""
RUN = "from podberth_scratch import scaled; print(scaled(), sum(scaled.stats.cache_hits.values()))"


def output(folder, script):
    command = [sys.executable, "-B", "-c", script]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.split()


def test_a_kernel_is_compiled_again_when_a_constant_changes_in_a_file_with_no_kernel(tmp_path):
    (tmp_path / "podberth_scratch.py").write_text(KERNEL)
    (tmp_path / "podberth_scratch_middle.py").write_text(
        "from podberth_scratch_base import ONE\nSCALED = 10 * ONE"
    )

    def value_and_cache_hits(one):
        (tmp_path / "podberth_scratch_base.py").write_text(f"ONE = {one}")
        return output(tmp_path, RUN)

    assert [value_and_cache_hits(one) for one in (1, 1, 2)] == [["10", "0"], ["10", "1"], ["20", "0"]]


def test_a_kernel_is_compiled_again_when_the_module_of_an_arguments_class_changes(tmp_path):
    (tmp_path / "podberth_scratch.py").write_text(
        "from podberth_model.compiled import kernel\nimport podberth_model.placement.decide\n"
        "@kernel\ndef ask(network):\n    return network.evaluate(0, 0, 0, 0)"
    )
    script = "import podberth_scratch as s, podberth_scratch_own as own; print(s.ask(own.Own(0)))"
    for value in ("1", "2"):
        (tmp_path / "podberth_scratch_own.py").write_text(
            "from typing import NamedTuple\nclass Own(NamedTuple):\n    unused: int\n"
            f"    def evaluate(self, state, row, work, count):\n        return {value}"
        )
        assert output(tmp_path, script) == [value]


def test_a_cache_that_names_a_type_which_is_gone_is_made_again(tmp_path):
    (tmp_path / "podberth_scratch.py").write_text(
        "from podberth_model.compiled import kernel\n@kernel\ndef first(pair):\n    return pair[0]"
    )
    for name in ("Old", "New"):
        (tmp_path / "pairs.py").write_text(
            f"from collections import namedtuple\n{name} = namedtuple('{name}', 'a b')"
        )
        script = f"import pairs, podberth_scratch; print(podberth_scratch.first(pairs.{name}(7, 8)))"
        assert output(tmp_path, script) == ["7"]
