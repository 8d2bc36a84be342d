"""Runs `podberth` as a pod does, from a service account's files, with its long waits cut to seconds.

The first argument is the folder of those files. While it holds a file named `hold`, no model loads.
"""

import sys
import time
from pathlib import Path

from kubernetes.config import incluster_config

from podberth_scheduler import cli
from podberth_scheduler.extender import reloading
from podberth_scheduler.kube import api, informer

if __name__ == "__main__":
    folder = Path(sys.argv.pop(1))
    incluster_config.SERVICE_TOKEN_FILENAME = str(folder / "token")
    incluster_config.SERVICE_CERT_FILENAME = str(folder / "tls.crt")
    informer.WATCH_SECONDS, informer.SILENCE_SECONDS, informer._LONGEST_PAUSE = 1, 2, 0.4
    api._READ_SECONDS = 2
    load = reloading.Models.load

    def held(models):
        while (folder / "hold").exists():
            time.sleep(0.02)
        return load(models)

    reloading.Models.load = held
    sys.argv = [word for word in sys.argv if not word.startswith("--kubeconfig")]
    cli.main()
