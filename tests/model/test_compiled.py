import os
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
    variables = os.environ | {"NUMBA_CACHE_DIR": str(folder / "built")}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=True)
    return done.stdout.split()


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


NESTED = """
from podberth_model.compiled import kernel

@kernel
def leaf(number):
    return number + 1

@kernel
def inner(number):
    return leaf(number)

@kernel
def twice(number):
    return 2 * inner(number)

@kernel
def thrice(number):
    return 3 * inner(number)
"""
COMPILED = """
import podberth_scratch
from numba.core import event

with event.install_recorder("numba:compile") as recorder:
    print(podberth_scratch.{}(1))
print(*sorted(each.data["dispatcher"].__name__ for _, each in recorder.buffer if each.is_end))
"""


def test_a_part_is_compiled_once_for_all_its_callers_and_python_may_call_it_too(tmp_path):
    (tmp_path / "podberth_scratch.py").write_text(NESTED)
    found = [output(tmp_path, COMPILED.format(name)) for name in ("twice", "thrice", "inner", "twice")]
    assert found == [["4", "inner", "leaf", "twice"], ["6", "thrice"], ["2", "inner"], ["4"]]


def test_a_file_that_was_cut_short_is_compiled_again_and_an_older_versions_files_go(tmp_path):
    for text in (NESTED.replace("+ 1", "+ 2"), NESTED):
        (tmp_path / "podberth_scratch.py").write_text(text)
        output(tmp_path, COMPILED.format("twice"))
    files = list((tmp_path / "built").iterdir())
    assert len(files) == 3
    for file, kept in zip(files, (0, 1, 100), strict=True):
        file.write_bytes(file.read_bytes()[:kept])
    assert output(tmp_path, COMPILED.format("twice")) == ["4", "inner", "leaf", "twice"]
