"""The memory that each long-running command needs, by the size of the cluster."""

import random
from contextlib import closing
from dataclasses import dataclass

from podberth_model.commands import PODBERTH
from podberth_sim.lab.bench import fleet
from podberth_sim.lab.bench.replay import NODE_USAGE, NODES, POD_USAGE, PODS, Replay
from podberth_sim.lab.bench.servers import peak_mebibytes
from podberth_sim.lab.controlplane import wait_for
from podberth_sim.lab.controlplane.credentials import write_kubeconfig
from podberth_sim.lab.controlplane.extender import start_server
from podberth_sim.lab.controlplane.processes import ProcessGroup, clean_environment, free_port
from podberth_sim.lab.controlplane.waiting import START_SECONDS
from podberth_sim.progress import counting

# Each command's flags, and a metric that rises once it has done its largest work. Or else usage polls tell.
_COMMANDS = {
    "serve": ("--usage-interval=1", ""),
    "record": ("--usage-interval=1 --out={folder}/recording", ""),
    "repack": ("--interval=1", "podberth_repack_plan_duration_seconds_count"),
    "queue": ("--no-leader-elect", "podberth_queue_step_seconds_count"),
    "dispatch": (
        "--no-leader-elect --namespace=default --member=one={folder}/kubeconfig",
        "podberth_dispatch_member_up",
    ),
}


@dataclass(frozen=True)
class Peaks:
    nodes: int
    pods: int
    mebibytes: dict[str, float]  # by command


def measure(nodes: int) -> Peaks:
    rng = random.Random(0)
    members = list(fleet.members(nodes, rng))
    with closing(Replay()) as replay:
        replay.set_list("/api/v1/namespaces", [b'{"metadata":{"name":"kube-system","uid":"1"}}'])
        replay.set_list(NODES, map(fleet.node_json, range(nodes)))
        replay.set_list(PODS, map(fleet.pod_json, members))
        replay.set_list(NODE_USAGE, (fleet.node_usage(number, rng) for number in range(nodes)))
        replay.set_list(POD_USAGE, (fleet.pod_usage(member, rng) for member in members))
        commands = counting(_COMMANDS, f"Starting each command on {nodes:,} nodes", len(_COMMANDS))
        return Peaks(nodes, len(members), {command: _peak(replay, command) for command in commands})


def _peak(replay: Replay, command: str) -> float:
    flags, done = _COMMANDS[command]
    with closing(ProcessGroup()) as group:
        kubeconfig = write_kubeconfig(group.folder / "kubeconfig", {"server": replay.url}, user={})
        words = [
            command,
            f"--kubeconfig={kubeconfig}",
            *(each.format(folder=group.folder) for each in flags.split()),
        ]
        polls, env = replay.lists[POD_USAGE], clean_environment()
        if done:
            server = start_server(group, [*PODBERTH, *words], env=env, flag="--metrics-port")
            process = server.process
            wait_for(lambda: server.metric(done), f"{command} to work", timeout=START_SECONDS)
        else:
            if command == "serve":
                words.append(f"--port={free_port()}")
            process = group.launch(
                command, [*PODBERTH, *words], env=env, ready=lambda: replay.lists[POD_USAGE] > polls + 2
            )
            process.wait_ready()
        return peak_mebibytes(process)
