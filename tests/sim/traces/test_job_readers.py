"""The PAI tables here are written to the published columns; they are no extract."""

import tarfile

import pytest

from podberth_model.errors import InputError
from podberth_sim.catalogue import open_scenarios
from podberth_sim.traces.itp import read_itp
from podberth_sim.traces.pai import read_machines, read_pai

TABLES = {
    "pai_machine_spec": "m1,T4,96,512,2\nm2,V100,96,384,8\nm3,CPU,96,512,0\n",
    "pai_job_table": """\
fast,i2,u,Terminated,20.0,200.0
slow,i1,u,Terminated,10.0,400.0
failed,i3,u,Failed,30.0,50.0
planless,i4,u,Terminated,40.0,90.0
taskless,i5,u,Terminated,50.0,90.0
running,i6,u,Running,60.0,
untagged,i7,u,Terminated,70.0,99.0
""",
    "pai_task_table": """\
slow,worker,2.0,Terminated,100.0,400.0,600.0,29.3,50.0,T4
slow,ps,1.0,Terminated,100.0,390.0,400.0,10.0,,
fast,worker,1.0,Terminated,100.0,200.0,600.0,30.0,200.0,V100
failed,worker,1.0,Failed,30.0,50.0,600.0,30.0,100.0,T4
planless,worker,1.0,Terminated,40.0,90.0,,,100.0,T4
running,worker,1.0,Running,60.0,,600.0,30.0,100.0,T4
untagged,worker,3.0,Terminated,70.0,99.0,100.0,2.0,,
orphan,worker,1.0,Terminated,1.0,2.0,100.0,2.0,,
""",
    "pai_group_tag_table": "i1,u,,g,\ni2,u,V100,g,bert\n",
}


def write(folder, change=lambda text: text):
    for name, text in TABLES.items():
        (folder / f"{name}.csv").write_text(change(text))
    return folder


def pack(folder):
    for path in list(write(folder).iterdir()):
        with tarfile.open(path.with_suffix(".tar.gz"), "w:gz") as archive:
            archive.add(path, path.name)
        path.unlink()
    return folder


@pytest.mark.parametrize(
    "save",
    [
        write,
        pack,
        lambda folder: write(folder, lambda text: "\ufeff\n" + text.replace(",", ";").replace("\n", "\r\n")),
    ],
)
def test_pai_tables_are_joined_and_incomplete_jobs_are_counted(tmp_path, save):
    cards = read_machines(save(tmp_path)).names
    jobs = read_pai(tmp_path, cards)
    assert (cards, jobs.dropped) == (("CPU", "T4", "V100"), 4)
    assert jobs.submitted.tolist() == [10, 20, 70]
    assert (jobs.pods.tolist(), jobs.demand.tolist()) == ([2, 1, 3], [[1, 8, 35], [2, 6, 30], [0, 1, 2]])
    assert jobs.insists.tolist() == [-1, 2, -1]
    assert jobs.group[0] == jobs.group[1] != jobs.group[2] == -1
    # Each takes as long as it did on the card that it had, and the group is three times as fast on V100.
    assert (jobs.duration[:, None] / jobs.speed)[:, 1:3].ravel() == pytest.approx(
        [300, 100, 300, 100, 29, 29]
    )


def test_pai_tables_can_be_replayed(tmp_path):
    (scenario,) = open_scenarios(["gpu-queue"], trace=write(tmp_path))
    assert len(scenario.clusters[0].nodes.card) == 3
    assert scenario.clusters[0].runnable.tolist() == [True] * 3


def test_a_missing_or_garbled_pai_table_is_named(tmp_path):
    write(tmp_path, lambda text: text.replace("200.0,V100", "two,V100"))
    with pytest.raises(InputError, match=r"pai_task_table\.csv, line 3, column plan_gpu"):
        read_pai(tmp_path, ["T4"])
    (tmp_path / "pai_task_table.csv").unlink()
    with pytest.raises(InputError, match="has no pai_task_table"):
        read_pai(tmp_path, ["T4"])


def test_an_itp_table_is_sorted_by_submission_and_a_bad_cell_is_named(tmp_path):
    path = tmp_path / "cluster.csv"
    path.write_text("job_id,submission_time,duration,num_gpu\nb,9,60,16\na,3,30,1\n")
    (jobs,) = read_itp(path)
    assert [jobs.name, *(column.tolist() for column in jobs[1:])] == ["cluster", [3, 9], [30, 60], [1, 16]]
    path.write_text("submission_time,duration,num_gpu\n1,60,0\n")
    with pytest.raises(InputError, match="line 2, column num_gpu"):
        read_itp(path)


@pytest.mark.parametrize(("row", "complaint"), [("Total,9,60,1", "totals"), ("b,9.000,60,1", "thousands")])
def test_a_spreadsheets_additions_are_not_read_as_jobs(tmp_path, row, complaint):
    path = tmp_path / "cluster.csv"
    path.write_text(f"job_id,submission_time,duration,num_gpu\na,3,30,1\n{row}\n")
    with pytest.raises(InputError, match=complaint):
        read_itp(path)
