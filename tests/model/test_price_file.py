"""Price tables as they are saved."""

import tracemalloc
from pathlib import Path

import pytest

from podberth_model.cluster.price_file import read_prices
from podberth_model.cluster.price_list import ON_DEMAND, SPOT, Size
from podberth_model.errors import InputError

CASES = Path(__file__).parents[1] / "cases/prices"
CLEAN = "instance_type,capacity_type,hourly_price\nm,on-demand,0.4\nc,on-demand,0.3\n"
AWS = (
    "TermType,Unit,PricePerUnit,Instance Type,vCPU,Memory,Tenancy,"
    "Operating System,Pre Installed S/W,Region Code\n"
    "OnDemand,Hrs,0.752,m,8,32 GiB,Shared,Windows,NA,here\n"
    "OnDemand,Hrs,0.384,m,8,32 GiB,Shared,Linux,NA,here\n"
    "OnDemand,Hrs,0,m,8,32 GiB,Host,Linux,NA,here\n"
    "OnDemand,Hrs,1.3,m,8,32 GiB,Shared,Linux,SQL Std,here\n"
    "Reserved,Quantity,2000,m,8,32 GiB,Shared,Linux,NA,here\n"
    "OnDemand,GB-Mo,0.08,,,,,,,here\n"
)
AZURE = (
    "armSkuName,retailPrice,armRegionName,skuName,productName,unitOfMeasure,type\n"
    "m,0.752,here,M,Virtual Machines Windows,1 Hour,Consumption\n"
    "m,0.384,here,M,Virtual Machines,1 Hour,Consumption\n"
    "m,0.14,here,M Spot,Virtual Machines,1 Hour,Consumption\n"
    "m,0.07,here,M Low Priority,Virtual Machines,1 Hour,Consumption\n"
    "m,2000,here,M,Virtual Machines,1 Hour,Reservation\n"
)
VANTAGE = 'API Name,vCPUs,On Demand,Linux Spot Average cost\nm,8 vCPUs,"$0.3840 hourly",unavailable\n'


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "prices.csv").write_text(text)
        return read_prices(tmp_path / "prices.csv", **options)

    return read


@pytest.mark.parametrize(
    ("name", "kind", "spot"),
    [
        *((name, "m6i.2xlarge", None) for name in ("aws-offer", "aws-page", "one-na", "one-empty")),
        *((name, "m6i.2xlarge", 0.384) for name in ("dollar", "euro", "usd")),
        *((name, "m6i.2xlarge", 0.14) for name in ("clean", "utf16", "vantage")),
        ("azure", "Standard_D8s_v5", None),
        ("gcp", "n2-standard-8", 0.094),
    ],
)
def test_a_table_is_read_as_it_was_saved(name, kind, spot):
    prices, region = read_prices(CASES / f"{name}.csv"), "eastus" if name == "azure" else "us-east-1"
    assert prices.find(kind, ON_DEMAND, region) == (0.388472 if name == "gcp" else 0.384)
    assert prices.find(kind, SPOT, region) == spot
    assert len(prices.problems) == name.startswith("one-")


@pytest.mark.parametrize(
    ("text", "spot"), [(AWS, None), (AZURE, 0.14), (VANTAGE, None)], ids=["aws", "azure", "vantage"]
)
def test_of_a_clouds_many_rows_only_plain_linux_hours_count(read, text, spot):
    prices = read(text)
    assert [prices.find("m", kind, "here") for kind in (ON_DEMAND, SPOT)] == [0.384, spot]
    assert not prices.problems


def test_a_clouds_table_gives_the_sizes_too(read):
    assert read(AWS).sizes == (Size("m", 8, 32),)
    assert read_prices(CASES / "gcp.csv").sizes == (Size("n2-standard-8", 8, 32),)


@pytest.mark.parametrize("cell", ["US$1,234.50", "1234.5 USD/hr", "€ 1234.50 per hour", "¥1234.5"])
def test_a_currency_and_an_hour_may_stand_beside_a_price(read, cell):
    assert read(f'{CLEAN}p,,"{cell}"\n').find("p", ON_DEMAND) == 1234.5


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a,,free", "hourly_price: 'free' is not a number"),
        ("a,,$280 monthly", "is not a number"),
        ("a,,-1", "is negative"),
        ("a,,", "is empty"),
        (",,1", "instance_type"),
        ("a,lease,1", "capacity_type"),
        ("c,on-demand,9", "differs from an earlier row"),
        (f"{'a' * 100_000},,1", "longer than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unusable_row_is_named_and_the_others_are_read(read, row, cause):
    prices = read(f"{CLEAN}{row}\n")
    (problem,) = prices.problems
    assert "line 4" in problem
    assert cause in problem
    assert prices.rows == read(CLEAN).rows


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("instance_type,price_per_month\na,1\n", "hourly_price"),
        ("instance_type,hourly_price\n", "no rows"),
        ("instance_type,hourly_price\na,N/A\n", "line 2, column hourly_price"),
    ],
)
def test_a_file_with_no_usable_row_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_one_huge_cell_does_not_make_every_row_as_large(read):
    rows = "".join(f"t{number},,1\n" for number in range(20_000))
    tracemalloc.start()
    try:
        assert len(read(f"{CLEAN}{'a' * 100_000},,1\n{rows}").rows) == 20_002
        assert tracemalloc.get_traced_memory()[1] < 2**29  # and not 8 GB
    finally:
        tracemalloc.stop()
