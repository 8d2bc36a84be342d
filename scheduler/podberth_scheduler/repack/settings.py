"""The flags of `podberth repack`."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from podberth_model.plan.options import PlanOptions
from podberth_model.plan.patience import MOST_STARTED, STARTED_SHARE
from podberth_scheduler.kube.selectors import Selector, parse_selector
from podberth_scheduler.repack.window import read_windows
from podberth_scheduler.runtime.settings import (
    SCHEDULER_NAME,
    ControllerSettings,
    Kubeconfig,
    LeaseName,
    ModelFlag,
    check_name,
    check_seconds,
    checked_url,
    duration_option,
    flag_seconds,
)


def _at_once(where: str) -> Any:
    return Option(help=f"The most moves at once {where}.", min=1, max=1000)


@dataclass(frozen=True, kw_only=True)
class PlanSettings(PlanOptions):
    """What decides a plan."""

    kubeconfig: Kubeconfig = None
    model: ModelFlag = None
    scheduler_name: Annotated[
        str, Option(help="The schedulerName of the pods that may move.", callback=check_name)
    ] = SCHEDULER_NAME

    lease_namespace: Annotated[
        str,
        Option(
            help="The namespace of the Lease, the placeholders and the kinds of node.", callback=check_name
        ),
    ] = "kube-system"

    @property
    def fixed(self) -> Selector:
        return parse_selector(self.fixed_nodes, "--fixed-nodes")


@dataclass(frozen=True, kw_only=True)
class Settings(PlanSettings, ControllerSettings):
    lease_name: LeaseName = "podberth-repack"
    apply: Annotated[bool, Option("--apply", help="Make the moves. Without it nothing is written.")] = False
    interval: Annotated[
        float, Option(help="Seconds between plans while nothing moves.", callback=check_seconds)
    ] = 60.0
    patience: Annotated[
        str, duration_option("The price of a move, as the time of a typical node. 0s acts at once.")
    ] = "20m"
    window: Annotated[str, Option(help="Begin moves only at these times, in UTC: 'Mon-Fri 22:00-06:00'.")] = (
        ""
    )
    max_moves: Annotated[int, _at_once("in the cluster")] = 20
    max_moves_per_node: Annotated[int, _at_once("from one node")] = 5
    max_moves_per_workload: Annotated[int, _at_once("of one workload")] = 1
    move_timeout: Annotated[str, duration_option("Give a move up if its new pod is not Ready by then.")] = (
        "5m"
    )
    max_started_nodes: Annotated[
        int, Option(help="The most nodes that one purchase starts.", min=1, max=200)
    ] = MOST_STARTED
    max_started_share: Annotated[
        float,
        Option(
            help="What they may cost, as a share of the bill. The dearest node may always be replaced.",
            min=0,
            max=1,
        ),
    ] = STARTED_SHARE
    start_timeout: Annotated[
        str, duration_option("Withdraw a purchase if its nodes are not ready by then.")
    ] = "10m"
    removal_timeout: Annotated[
        str, duration_option("Take a node as fixed once it has stood empty so long.")
    ] = "1h"
    placeholder_image: Annotated[str, Option(help="The image of the pods that start nodes.")] = (
        "registry.k8s.io/pause:3.10"
    )
    placeholder_sleeps: Annotated[
        bool, Option("--placeholder-sleeps", help="Run `sleep` in that image, in place of its own command.")
    ] = False
    placeholder_pull_secrets: Annotated[
        str, Option(help="Their image pull secrets, with commas between.")
    ] = ""
    placeholder_priority_class: Annotated[
        str | None,
        Option(help="Their class. Default: podberth-placeholder, which it creates.", callback=check_name),
    ] = None
    own_pod: Annotated[str, Option(metavar="NAME:UID", help="The repacker's pod, which then owns them.")] = ""
    extender_url: Annotated[
        str | None,
        Option(help="The extender. Default: that of the scheduler's leader, or else http://127.0.0.1:8888."),
    ] = None
    scheduler_lease: Annotated[
        str, Option(help="The scheduler's Lease, in --lease-namespace.", callback=check_name)
    ] = SCHEDULER_NAME

    def __post_init__(self) -> None:
        _ = self.patience_seconds, self.timeout_seconds, read_windows(self.window), self.fixed
        _ = self.start_seconds, self.removal_seconds
        if self.extender_url is not None:
            checked_url(self.extender_url, flag="--extender-url")

    @property
    def patience_seconds(self) -> float:
        return flag_seconds("--patience", self.patience, or_zero=True)

    @property
    def timeout_seconds(self) -> float:
        return flag_seconds("--move-timeout", self.move_timeout)

    @property
    def start_seconds(self) -> float:
        return flag_seconds("--start-timeout", self.start_timeout)

    @property
    def removal_seconds(self) -> float:
        return flag_seconds("--removal-timeout", self.removal_timeout)
