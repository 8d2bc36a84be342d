"""Two real nodes. Each kubelet and containerd runs in a QEMU guest that reaches only the test's servers."""

import base64
import json
import threading
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import urlsplit

import yaml

from podberth_sim.controlplane import ControlPlane, free_port, stock_config, wait_for
from podberth_sim.lab.controlplane.plane import WORKLOAD_CONTROLLERS
from podberth_sim.lab.controlplane.processes import LOOPBACK, ProcessGroup, clean_environment
from tests.nodes.disk import ROOT, make_disk
from tests.nodes.egress import Egress
from tests.nodes.usage import relay_usage

GATEWAY = "10.0.2.100"  # Inside a guest, the forwarded ports' address.
NODES = ("node-1", "node-2")
CONTROLLERS = (
    *WORKLOAD_CONTROLLERS,
    *("disruption", "endpointslice", "namespace", "persistentvolume-binder", "pvc-protection"),
    *("root-ca-cert-publisher", "serviceaccount"),
)
VOLUME = {
    "apiVersion": "v1",
    "kind": "PersistentVolume",
    "metadata": {"name": "recording"},
    "spec": {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "2Gi"},
        "hostPath": {"path": "/volume"},
    },
}


def _port(plane):
    return urlsplit(plane.api.url).port


def guest_kubeconfig(plane):
    """The plane's kubeconfig as a guest needs it. Its certificate is inline, as in most people's."""
    config = yaml.safe_load(plane.kubeconfig.read_text())
    config["clusters"][0]["cluster"] = {
        "server": f"https://{GATEWAY}:{_port(plane)}",
        "tls-server-name": "localhost",
        "certificate-authority-data": base64.b64encode((plane.folder / "tls.crt").read_bytes()).decode(),
    }
    return yaml.safe_dump(config)


def _files(plane):
    token, port = yaml.safe_load(plane.kubeconfig.read_text())["users"][0]["user"]["token"], _port(plane)
    curl = {
        "url": f"https://localhost:{port}/api/v1/services",
        "connect-to": f"::{GATEWAY}:",
        "cacert": "/lab/ca.crt",
        "header": f"Authorization: Bearer {token}",
    }
    return {
        "kubeconfig": guest_kubeconfig(plane),
        "ca.crt": (plane.folder / "tls.crt").read_text(),
        "services.curl": "".join(f'{key} = "{value}"\n' for key, value in curl.items()),
    }


def _qemu(number, disk, *, forwards, link):
    kernel = "root=/dev/vda rw init=/lab/init console=ttyS0 quiet panic=-1 net.ifnames=0 fsck.mode=skip"
    # Emulation is slow enough without these protections, and upsets the kernel's checks of its clock.
    kernel += f" mitigations=off init_on_alloc=0 tsc=reliable no_timer_check node={number}"
    own, other = link if number == 1 else reversed(link)
    options = [
        ("-accel", "tcg,tb-size=1024"),  # Where machines are nested, /dev/kvm opens and a guest hangs.
        ("-cpu", "Westmere"),
        ("-m", "5G"),
        ("-display", "none"),
        ("-serial", "stdio"),
        ("-kernel", next(ROOT.glob("boot/vmlinuz-*"))),
        ("-initrd", next(ROOT.glob("boot/initrd.img-*"))),
        ("-append", kernel),
        ("-drive", f"file={disk},format=raw,if=virtio,snapshot=on"),
        ("-device", "virtio-rng-pci"),
        ("-netdev", ",".join(["user,id=out,restrict=on,ipv6=off", *forwards])),
        ("-device", "virtio-net-pci,netdev=out,romfile="),
        ("-netdev", f"socket,id=link,udp={LOOPBACK}:{other},localaddr={LOOPBACK}:{own}"),
        ("-device", f"virtio-net-pci,netdev=link,romfile=,mac=52:54:00:00:77:0{number}"),
    ]
    return ["qemu-system-x86_64", "-nodefaults", "-no-reboot", *(word for pair in options for word in pair)]


def _is_ready(api, name):
    node = api.get(f"/api/v1/nodes/{name}") if api.serves(f"/api/v1/nodes/{name}") else {"status": {}}
    return ("Ready", "True") in [(c["type"], c["status"]) for c in node["status"].get("conditions", [])]


def _api_endpoints(plane):
    return {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": "guests", "labels": {"kubernetes.io/service-name": "kubernetes"}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [GATEWAY]}],
        "ports": [{"name": "https", "port": _port(plane)}],
    }


@contextmanager
def two_nodes(member):
    """Yield a control plane whose nodes are Ready. Their pods can reach `member`'s API server too."""
    with ExitStack() as stack:
        group = stack.enter_context(closing(ProcessGroup()))
        egress = stack.enter_context(Egress(group.folder / "egress.sock", free_port()))
        (selector := group.folder / "egress.json").write_text(json.dumps(egress.configuration()))
        flags = [f"--egress-selector-config-file={selector}", "--kubelet-preferred-address-types=InternalIP"]
        plane = stack.enter_context(ControlPlane(admission_plugins=["ServiceAccount"], apiserver_flags=flags))
        plane.start_controllers(CONTROLLERS)
        plane.start_scheduler(stock_config())
        for item in (_api_endpoints(plane), VOLUME):
            plane.api.create(item)

        disk, link = make_disk(group.folder, _files(plane)), (free_port(), free_port())
        servers = [
            f"guestfwd=tcp:{GATEWAY}:{port}-cmd:{ROOT}/bin/busybox nc {LOOPBACK} {port}"
            for port in map(_port, (plane, member))
        ]
        proxy = f"hostfwd=tcp:{LOOPBACK}:{egress.guest_port}-:3128"
        guests = [
            group.launch(
                name,
                _qemu(number, disk, forwards=servers + [proxy] * (number == 1), link=link),
                env=clean_environment() | {"TMPDIR": str(group.folder)},
                ready=lambda name=name: _is_ready(plane.api, name),
            )
            for number, name in enumerate(NODES, 1)
        ]
        for guest in guests:
            guest.wait_ready()

        stack.callback((stop := threading.Event()).set)
        threading.Thread(
            target=relay_usage, args=(plane, plane.start_metrics(), NODES, stop), daemon=True
        ).start()
        wait_for(lambda: len(plane.api.get("/apis/metrics.k8s.io/v1beta1/nodes")["items"]) == 2, "usage")
        yield plane
