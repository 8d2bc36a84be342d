"""Finds the Kubernetes programs, and fetches them from conda-forge."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

from podberth_model.errors import InputError
from podberth_model.extras import require_extra

KUBERNETES_VERSION = "1.34.3"
CHECKOUT_TOOLS = Path(__file__).resolve().parents[4] / ".tools"


def find_program(name: str) -> Path:
    """Looks in $PODBERTH_TOOLS alone when that is set, else in the checkout's .tools and then on PATH."""
    if folder := os.environ.get("PODBERTH_TOOLS"):
        places = [str(Path(folder) / "bin"), folder]
        searched = f"PODBERTH_TOOLS ({folder})"
    else:
        places = [str(CHECKOUT_TOOLS / "bin"), *os.get_exec_path()]
        searched = ".tools/bin or on PATH"
    if found := shutil.which(name, path=os.pathsep.join(places)):
        return Path(found).absolute()
    raise InputError(
        f"{name} is not in {searched}: run `make setup` in a checkout, or run "
        "`python -m podberth_sim.controlplane DIR` and set PODBERTH_TOOLS=DIR"
    )


def fetch_programs(folder: Path, *, channel: str = "conda-forge", version: str = KUBERNETES_VERSION) -> None:
    """Installs the programs into `folder`/bin."""
    require_extra("sim", "rattler")
    import rattler
    from rattler import exceptions

    packages = [f"kubernetes-{part}=={version}" for part in ("server", "client")]
    packages += ["etcd", "kubernetes-helm", "kubernetes-kind"]

    async def install() -> None:
        records = await rattler.solve([channel], packages, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, folder.resolve(), show_progress=sys.stderr.isatty())

    try:
        asyncio.run(install())
    except exceptions.SolverError as error:
        raise InputError(
            f"{channel} has no etcd, kube-apiserver and kube-scheduler {version} for this "
            "platform, so the local control plane cannot run here: try Podberth on a kind cluster "
            "(https://kind.sigs.k8s.io), or in the simulator with `podberth-sim evaluate usage`"
        ) from error
    except (exceptions.GatewayError, exceptions.InstallerError, OSError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"cannot install the Kubernetes programs from {channel}: {cause}") from error
