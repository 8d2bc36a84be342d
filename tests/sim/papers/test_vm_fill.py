import pytest

from tests.sim.scenarios import mean, scenario


def vm_trace(folder, *vms):
    """Each VM is (cores, GB, arrival, lifetime)."""
    rows = "".join(f"{number},{','.join(map(str, vm))}\n" for number, vm in enumerate(vms))
    (folder / "vms.csv").write_text(f"vmid,cpu,mem,at,lt\n{rows}")
    return folder / "vms.csv"


@pytest.mark.parametrize(
    ("vm", "fit", "pooled"),
    [((30, 10), 2, 2), ((25, 10), 2, 3), ((25, 12), 3, 3), ((1, 50), 3, 3)],
    ids=["one in each cell", "no cell has room", "split over both", "memory runs out"],
)
def test_vm_fill_places_by_numa_cell(tmp_path, vm, fit, pooled):
    opened = scenario("vm-fill", trace=vm_trace(tmp_path, *[(*vm, 0, 9)] * 40), machines=1)
    assert [mean(opened, policy, "scheduled_length") for policy in ("best-fit", "pooled")] == [fit, pooled]


def test_vm_fill_options(tmp_path):
    trace = vm_trace(tmp_path, *((10, 1, at, 0 if at % 2 else 999) for at in range(400)))

    def length(**options):
        return mean(scenario("vm-fill", trace=trace, machines=2, **options), "first-fit", "scheduled_length")

    assert 31 <= length() <= 32
    assert length(no_deletions=True) == 16
    assert length(no_deletions=True, warm_start=0.5) == 9
    assert length(no_deletions=True, expand_to=5) == 40


@pytest.mark.parametrize("policy", ["worst-fit", "first-fit", "best-fit", "podberth"])
def test_no_policy_passes_the_pooled_bound(policy):
    opened = scenario("vm-fill", machines=5)
    for seed in range(10):
        lengths = [
            opened.run(opened.policy(name), seed).metrics["scheduled_length"] for name in (policy, "pooled")
        ]
        assert 0 < lengths[0] <= lengths[1]
