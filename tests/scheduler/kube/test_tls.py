"""The client trusts a cluster's authority as kubectl does."""

import ssl
from contextlib import closing
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from podberth_scheduler.kube import api
from podberth_sim.lab.controlplane.credentials import write_kubeconfig
from podberth_sim.lab.controlplane.standin import StandInServer


def issue(path, extension, issuer=None):
    """As older clusters have them: with no key identifiers."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, path.name)])
    signer, signing_key = issuer or (name, key)
    made = x509.CertificateBuilder(signer, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    certificate = made.add_extension(extension, critical=True).sign(signing_key, hashes.SHA256())
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    path.write_bytes(certificate.public_bytes(Encoding.PEM) + secret)
    return name, key


def test_an_older_authority_is_trusted_under_the_strict_default_of_newer_pythons(tmp_path, monkeypatch):
    def strict(**options):
        context = urllib3.util.create_urllib3_context(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(api, "create_urllib3_context", strict)
    authority, _ = (issue(tmp_path / name, x509.BasicConstraints(True, None)) for name in ("ours", "other"))
    issue(
        tmp_path / "server", x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), authority
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server")
    with closing(StandInServer(lambda _: (200, b"{}"), tls)) as server:
        url = f"https://127.0.0.1:{server.server_port}"

        def version(trusted):
            cluster = {"server": url, "certificate-authority": str(tmp_path / trusted)}
            return api.ApiServer(write_kubeconfig(tmp_path / "config", cluster, user={"token": "t"})).get(
                "/version", {}
            )

        with (
            urllib3.PoolManager(ssl_context=strict(), ca_certs=str(tmp_path / "ours"), retries=False) as http,
            pytest.raises(urllib3.exceptions.SSLError),
        ):
            http.request("GET", url)
        assert version("ours") == b"{}"
        with pytest.raises(api.ApiError, match="certificate verify failed"):
            version("other")
