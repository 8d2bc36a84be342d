"""Runs the containers of an installed Deployment as local processes, doing a kubelet's part.

Arguments, volumes and probes are the stored object's own, and the token is its service account's. Only
addresses and mount points change: every replica shares 127.0.0.1 and one filesystem.
"""

import base64
import re
import ssl
import tempfile
from pathlib import Path

import urllib3
import yaml

from podberth_model.commands import PODBERTH
from podberth_sim.controlplane import Extender, find_program, free_port
from podberth_sim.lab.controlplane.processes import LOOPBACK, clean_environment

_ANY_CERTIFICATE = ssl.create_default_context()  # As a kubelet's probes: kube-scheduler signs its own.
_ANY_CERTIFICATE.check_hostname, _ANY_CERTIFICATE.verify_mode = False, ssl.CERT_NONE


def get(url):
    """The body of a 200 answer, or else None."""
    try:
        with urllib3.PoolManager(ssl_context=_ANY_CERTIFICATE, retries=False, timeout=30) as http:
            reply = http.request("GET", url)
    except urllib3.exceptions.HTTPError:
        return None
    return reply.data.decode() if reply.status == 200 else None


class Replica:
    def __init__(self, plane, group, *, namespace, deployment):
        self._api, self._namespace = plane.api, namespace
        stored = self._api.get(f"/apis/apps/v1/namespaces/{namespace}/deployments/{deployment}")
        spec = stored["spec"]["template"]["spec"]
        # It has no pod object, so the Deployment lends its name and UID.
        self._own_pod = {"$(POD_NAME)": deployment, "$(POD_UID)": stored["metadata"]["uid"]}
        self._root = Path(tempfile.mkdtemp(dir=group.folder))
        self._volumes = {volume["name"]: volume for volume in spec["volumes"]}
        self.kubeconfig = plane.kubeconfig_for(
            self._api.token(spec["serviceAccountName"], namespace=namespace)
        )
        self.ports = {port: free_port() for port in (8443, 8888, 9090, 10259)}
        self.containers = {container["name"]: container for container in spec["containers"]}
        self.processes = {name: self._launch(group, container) for name, container in self.containers.items()}

    def wait_ready(self):
        for process in self.processes.values():
            process.wait_ready()
        return self

    def kill(self):
        for process in self.processes.values():
            process.kill()

    def port(self, name):
        """The container that has the named port, and the port's local address."""
        for container in self.containers.values():
            for port in container["ports"]:
                if port["name"] == name:
                    return container["name"], f"{LOOPBACK}:{self.ports[port['containerPort']]}"
        raise KeyError(name)

    def passes(self, container, probe):
        action = self.containers[container][probe]["httpGet"]
        return get(f"{action['scheme'].lower()}://{self.port(action['port'])[1]}{action['path']}") is not None

    def leads(self):
        text = get(f"https://{self.port('scheduler')[1]}/metrics") or ""
        return bool(re.search(r"^leader_election_master_status\{.*\} 1$", text, re.MULTILINE))

    def metric(self, name, **labels):
        container, address = self.port("metrics")
        return Extender(f"http://{address}", self.processes[container]).metric(name, **labels)

    def _launch(self, group, container):
        for mount in container.get("volumeMounts", []):
            self._mount(self._volumes[mount["name"]], self._root / mount["mountPath"].lstrip("/"))
        arguments = [self._localise(word) for word in container["args"]]
        if container.get("command") == ["kube-scheduler"]:
            command = [find_program("kube-scheduler"), *arguments, *self._in_cluster(arguments)]
        else:
            command = [*PODBERTH, *arguments, f"--kubeconfig={self.kubeconfig}"]
        name, env = container["name"], clean_environment() | {"TMPDIR": str(self._root / "tmp")}
        return group.launch(name, command, env=env, ready=lambda: self.passes(name, "readinessProbe"))

    def _in_cluster(self, arguments):
        """In a pod kube-scheduler finds its service account by itself."""
        (path,) = (Path(word.partition("=")[2]) for word in arguments if word.startswith("--config="))
        config = yaml.safe_load(self._localise(path.read_text()))
        config["clientConnection"]["kubeconfig"] = str(self.kubeconfig)
        path.write_text(yaml.safe_dump(config))
        delegated = [f"--{kind}-kubeconfig={self.kubeconfig}" for kind in ("authentication", "authorization")]
        return [f"--bind-address={LOOPBACK}", *delegated]

    def _mount(self, volume, folder):
        root = f"/api/v1/namespaces/{self._namespace}"
        if "emptyDir" in volume:
            texts, encoded = {}, {}
        elif "secret" in volume:
            texts, encoded = {}, self._api.get(f"{root}/secrets/{volume['secret']['secretName']}")["data"]
        else:
            stored = self._api.get(f"{root}/configmaps/{volume['configMap']['name']}")
            texts, encoded = stored.get("data", {}), stored.get("binaryData", {})
        folder.mkdir(parents=True)
        for name, text in texts.items():
            (folder / name).write_text(text)
        for name, text in encoded.items():
            (folder / name).write_bytes(base64.b64decode(text))

    def _localise(self, text):
        text = re.sub(r"(?<=[=:])(8443|8888|9090|10259)\b", lambda port: str(self.ports[int(port[0])]), text)
        text = text.replace("$(POD_IP)", LOOPBACK).replace("0.0.0.0", LOOPBACK)
        for variable, value in self._own_pod.items():
            text = text.replace(variable, value)
        return text.replace("=/etc/", f"={self._root}/etc/")
