import gzip
import io
import tarfile

import numpy as np
import pytest

from podberth_model.cluster.price_file import read_prices
from podberth_model.errors import InputError
from podberth_model.tables.table import read_table
from podberth_sim.traces import bitbrains
from podberth_sim.traces.lists import read_nodes, read_pod_lists, read_pods
from podberth_sim.workloads.lists import GIB, MIB

ALIBABA = """name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec
a,1500,2048,1,250,T4|P100
b,500,100,0,0,
c,9000,4096,2,1000,
"""
OWN = """owner,cpu_cores,memory_gib,gpus,arrival_seconds,duration_seconds,used_cpu_cores
web,0.5,2,0,10,60,0.25
,2,1.5,0.5,20,,
WEB,1,1,2,30,5,3
"""


@pytest.fixture
def saved(tmp_path):
    def save(content, name="trace.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def tarred(mode="w", **members):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode=mode) as tar:
        for name, text in members.items():
            member = tarfile.TarInfo(f"folder/{name}.csv")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return archive.getvalue()


@pytest.mark.parametrize(
    "resave",
    [
        str,
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", ",,\n\n,,,\n"),
        lambda text: "Pods of March\n\n" + text.upper().replace("_", " "),
        lambda text: text.lower(),
        lambda text: f"```csv\n{text}# the end\n```",
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("a,", "é,").encode("cp1252"),
        lambda text: gzip.compress(text.encode()),
        lambda text: tarred(pods=text, notes="not,a,pod,list"),
        lambda text: tarred("w:gz", pods=text),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(saved, resave):
    pods = read_pods(saved(resave(ALIBABA)))
    assert pods.cpu.tolist() == [1500, 500, 9000]
    assert pods.memory.tolist() == [2048 * MIB, 100 * MIB, 4096 * MIB]
    assert pods.gpu.tolist() == [250, 0, 2000]
    assert pods.card_models.tolist() == ["T4|P100", "", ""]


@pytest.mark.parametrize("resave", [str, lambda text: text.replace(",", ";").replace(".", ",")])
def test_a_users_own_list_with_gaps(saved, resave):
    pods = read_pods(saved(resave(OWN)))
    assert (pods.cpu.tolist(), pods.gpu.tolist()) == ([500, 2000, 1000], [0, 500, 2000])
    assert (pods.owner.tolist(), pods.duration.tolist()) == ([0, 1, 0], [60, np.inf, 5])
    assert (pods.cpu_used.tolist(), pods.memory_used.tolist()) == ([250, 2000, 3000], pods.memory.tolist())


def test_no_row_is_dropped_for_a_hash_or_a_line_break_in_its_text(saved):
    rows = 'web,1,2\n#1234 nightly,2,2\n# a comment, with commas, too\n"two\nlines",3,2\n#1235,4,2'
    assert read_pods(saved(f"owner,cpu_cores,memory_gib\n{rows}")).cpu.tolist() == [1000, 2000, 3000, 4000]


@pytest.mark.parametrize(
    ("read", "content", "ignored"),
    [
        (read_pods, "cpu_cores,memory_gib,gpu,arrival_seconds,duration\n4,16,1,0,300", "'gpu', 'duration'"),
        (read_nodes, "cpu_cores,memory_gib,Cuont,\n4,16,3,", "'Cuont'"),
        (read_prices, "instance_type,hourly_price,capacity\nm5,1,spot", "'capacity'"),
        (read_pods, OWN, ""),
        (read_pods, ALIBABA, ""),
    ],
)
def test_a_column_of_ones_own_that_is_not_used_is_named(saved, caplog, read, content, ignored):
    read(path := saved(content))
    assert caplog.messages == [f"{path}: these columns are ignored: {ignored}"] * bool(ignored)


def test_node_lists(saved):
    own = read_nodes(saved("cpu_cores,memory_gib,gpus,gpu_model,count\n8,32,,,2\n64,256,8,a100,1\n"))
    assert (own.cpu.tolist(), own.gpus.tolist(), own.card_model[-1]) == (
        [8000, 8000, 64000],
        [0, 0, 8],
        "A100",
    )
    published = read_nodes(saved("sn,cpu_milli,memory_mib,gpu,model\nn,32000,1024,2,T4\n"))
    assert (published.memory[0], published.gpus[0]) == (GIB, 2)


def test_both_forms_of_huaweis_trace(saved):
    events = read_pods(saved("vmid,cpu,memory,time,type\n9,1,1,0,1\n1,2,4,5,0\n2,8,16,6,0\n1,2,4,15,1\n"))
    assert (events.cpu.tolist(), events.duration.tolist()) == ([2000, 8000], [10, np.inf])
    lifetimes = read_pods(saved("vmid,cpu,mem,at,lt\n1,2,4,5.0,10.0\n"))
    assert (lifetimes.memory[0], lifetimes.arrival[0], lifetimes.duration[0]) == (4 * GIB, 5, 10)


def test_a_bitbrains_vm_leaves_out_the_time_that_it_was_off(saved):
    header = ";\t".join(("Timestamp [ms]", "CPU usage [MHZ]", *bitbrains.COLUMNS))
    rows = "1;\t9;\t2;\t50;\t1024;\t512\n2;\t0;\t0;\t0;\t0;\t0\n3;\t9;\t4;\t10;\t2048;\t1\n"
    machine = bitbrains.machine_of(read_table(saved(f"{header}\n{rows}"), bitbrains.COLUMNS))
    assert (machine.cpu, machine.memory, machine.use.tolist()) == (
        4000,
        2 * MIB,
        [[1000, MIB / 2], [400, 1024]],
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            ALIBABA.replace("\nb,500", "\n\nb,lots"),
            "trace.csv, line 4, column cpu_milli: 'lots' is not a number",
        ),
        (ALIBABA.replace("b,500", "b,"), "line 3, column cpu_milli: '' is empty"),
        (ALIBABA.replace("b,500", "b,-5"), "line 3, column cpu_milli: '-5' is negative"),
        (ALIBABA.replace("b,500", "b,nan"), "line 3, column cpu_milli: 'nan' is not a number"),
        (ALIBABA.replace("b,500", "b,1e30"), "above the limit"),
        (ALIBABA.replace("1500", '"1,500"'), "line 2, column cpu_milli: '1,500' could be a decimal"),
        (ALIBABA.replace("9000", "9.000"), "line 4, column cpu_milli: '9.000' could be a decimal"),
        (ALIBABA.replace("2,1000", "2,500"), "line 4, column gpu_milli: '500' must be 1000"),
        (ALIBABA.replace("T4|", "T4,"), "line 2: has 7 fields"),
        (ALIBABA.replace("num_gpu", "cards"), "no header with the column num_gpu"),
        (ALIBABA.replace("name", "CPU_milli"), "cpu_milli twice"),
        (ALIBABA.splitlines()[0], "a header and no rows"),
        (OWN.replace("0.5,20", "1.5,20"), "line 3, column gpus: '1.5' must be whole"),
        (ALIBABA + "Total,11000,6244,1,1000,", "line 5: is a row of totals"),
        ("cpu_cores,memory_gib\n1,1\n#DIV/0!,1", "line 3, column cpu_cores: '#DIV/0!' is not a number"),
        ("cpu_cores;memory_gib\n0,5;1.024", "line 2, column memory_gib: '1.024' could be a decimal"),
        (OWN.replace("web", '"web'), "line 2: opens a quote"),
        ('cpu_cores,memory_gib,owner\n1,2,a\n1,2,"db\n1,2,x\n1,2,y"\n1,2,z', "line 3: opens a quote"),
        ("cpu_cores,memory_gib\n1,1\n#2,1", "line 3, column cpu_cores: '#2' is not a number"),
        ("", "no header"),
        (b"PK\x03\x04rest", "save it as CSV"),
        (gzip.compress(ALIBABA.encode())[:-20], "damaged or cut off"),
        (tarred(one=ALIBABA, two=ALIBABA), "several such tables"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_names_the_place_and_the_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_pods(saved(content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        read_pods(tmp_path / "absent.csv")


def test_a_file_that_unpacks_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr("podberth_model.files.MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_pods(saved(gzip.compress(b"," * 2**21)))


def test_a_folder_gives_every_pod_list_in_it(saved, tmp_path):
    for name, text in {"a.csv": ALIBABA, "b.csv": OWN, "results.csv": "x,y\n1,2", "LICENSE": "text"}.items():
        saved(text, name)
    assert [pods.cpu[0] for pods in read_pod_lists(tmp_path)] == [1500, 500]
