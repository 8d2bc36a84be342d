"""The disk that both guests boot from: Debian's root, the Kubernetes programs, and the images."""

import hashlib
import io
import json
import shutil
import tarfile
from pathlib import Path

from podberth_sim.controlplane import find_program
from tests.chart.rendering import CHECKOUT, containers, one, render, run

ROOT = CHECKOUT / "build/guest"
BUILT_IMAGE = "localhost/podberth:test"
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "clusterDNS": ["169.254.20.10"],
    "clusterDomain": "cluster.local",
    "syncFrequency": "15s",  # How soon a changed ConfigMap reaches a pod.
    # Only the test's API server can reach a guest.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
}


def _tar(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def _add_stub(folder, name, tag, config):
    """Write an image whose one layer holds only a marker, and return the folder for its real root."""
    layer = _tar({f"{name}.tar": b""})
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    documents = {
        "config.json": {"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs},
        "manifest.json": [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}],
    }
    encoded = {name: json.dumps(document).encode() for name, document in documents.items()}
    (folder / name).mkdir(parents=True)
    (folder / f"{name}.tar").write_bytes(_tar(encoded | {"layer.tar": layer}))
    return folder / name


def _copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def _add_images(folder):
    """They have the names that the chart and the examples use, so that default values work."""
    version = run(find_program("kube-scheduler"), "--version").split()[1]
    tags = containers(one(render(f"--kube-version={version}"), "Deployment"))
    small = {
        "pause": ("registry.k8s.io/pause:3.10", {"Entrypoint": ["/bin/sleep", "1000000"], "User": "65535"}),
        "busybox": ("docker.io/library/busybox:1.37", {"Env": ["PATH=/bin"]}),
    }
    for name, (tag, config) in small.items():
        _copy(ROOT / "bin/busybox", _add_stub(folder, name, tag, config) / "bin/sleep")
    scheduler = _add_stub(folder, "scheduler", tags["kube-scheduler"]["image"], {"Env": ["PATH=/bin"]})
    _copy(find_program("kube-scheduler"), scheduler / "bin/kube-scheduler")
    _copy("/lib64/ld-linux-x86-64.so.2", scheduler / "lib64/ld-linux-x86-64.so.2")
    config = json.loads(run("buildah", "inspect", "--type=image", BUILT_IMAGE))["OCIv1"]["config"]
    podberth = _add_stub(folder, "podberth", f"docker.io/library/{tags['extender']['image']}", config)
    container = run("buildah", "from", "--pull-never", BUILT_IMAGE).strip()
    try:
        run("cp", "--archive", f"{run('buildah', 'mount', container).strip()}/.", podberth)
    finally:
        run("buildah", "rm", container)


def make_disk(folder, files):
    """`files` go into /lab, by name."""
    run("cp", "--archive", ROOT, root := folder / "root")
    _add_images(root / "lab/images")
    _copy(Path(__file__).with_name("init"), root / "lab/init")
    for program in ("kubelet", "kube-proxy"):
        _copy(find_program(program), root / "lab/bin" / program)
    for name, text in (files | {"kubelet.json": json.dumps(KUBELET)}).items():
        (root / "lab" / name).write_text(text)
    run("mke2fs", "-q", "-t", "ext4", "-d", root, disk := folder / "disk.img", "12G")
    shutil.rmtree(root)
    return disk
