"""Kafka and Redis as an administrator runs them: TLS from a private CA, logins and ACLs."""

import re
from pathlib import Path

import trustme
from aiokafka.protocol.admin import CreateAclsRequest
from cryptography.hazmat.primitives import serialization

from broadstreet.kafka import clients
from broadstreet.local import KafkaServer, RedisServer, find_free_port

USER, PASSWORD = "broadstreet", "correct-horse-battery"
DEPLOY_GUIDE = (Path(__file__).parents[2] / "docs" / "deploy.md").read_text("utf-8")

# The numbers that Kafka's protocol gives them.
_RESOURCES = {"topic": 2, "group": 3}
_OPERATIONS = {"Read": 3, "Write": 4, "Describe": 8}
_PATTERNS = {"literal": 3, "prefixed": 4}
_ALLOW = 3


class Certificates:
    """Paths of PEM files. The server's and the client's hold a key and a certificate each."""

    def __init__(self, directory):
        authority = trustme.CA()
        self.ca, self.other_ca, self.server, self.client = (
            str(directory / f"{name}.pem") for name in ("ca", "other-ca", "server", "client")
        )
        authority.cert_pem.write_to_path(self.ca)
        trustme.CA().cert_pem.write_to_path(self.other_ca)
        _write_pem(authority.issue_cert("127.0.0.1"), self.server)
        _write_pem(authority.issue_cert("client.test", common_name=USER), self.client)


def _write_pem(certificate, path):
    # Java reads keys only as PKCS #8.
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    Path(path).write_bytes(pkcs8 + certificate.cert_chain_pems[0].bytes())


class SecureKafka(KafkaServer):
    """`address` is the administrator's; `sasl` asks for a login, and `mutual` for a certificate."""

    def __init__(self, directory, certificates):
        super().__init__(directory)
        self.sasl, self.mutual, controller = (f"127.0.0.1:{find_free_port()}" for _ in range(3))
        listeners = f"CLIENT://{self.address},SASL://{self.sasl},MUTUAL://{self.mutual}"
        modules = "org.apache.kafka.common.security"
        self.config = {
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "controller.quorum.voters": f"1@{controller}",
            "listener.security.protocol.map": (
                "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_SSL,MUTUAL:SSL"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": certificates.server,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": certificates.ca,
            "ssl.principal.mapping.rules": "RULE:.*CN=([^,]+).*/$1/,DEFAULT",
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl.plain.sasl.jaas.config": (
                f'{modules}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            ),
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": (
                f"{modules}.scram.ScramLoginModule required;"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            # As on many clusters, so that a topic made by accident would be seen.
            "auto.create.topics.enable": "true",
        }
        self.format_storage("--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]")


async def grant_documented_acls(administrator):
    """Apply the table of Kafka ACLs in the manual."""
    rows = re.findall(
        r"^\| (topic|group) \| `(\S+)` \| (\w+) \| ([A-Za-z, ]+) \|", DEPLOY_GUIDE, re.MULTILINE
    )
    assert rows
    async with clients.open_admin(administrator) as admin:
        for resource, name, pattern, operations in rows:
            for operation in operations.split(", "):
                request = CreateAclsRequest(
                    _RESOURCES[resource],
                    name,
                    _PATTERNS[pattern],
                    f"User:{USER}",
                    "*",
                    _OPERATIONS[operation],
                    _ALLOW,
                )
                reply = await admin._send_request(request)  # aiokafka has no method for this
                assert reply.creation_responses[0][0] == 0


def read_redis_acl(prefix="broadstreet"):
    """The rights that the manual gives a Redis user."""
    [rules] = re.findall(r"^user broadstreet (on .*)$", DEPLOY_GUIDE, re.MULTILINE)
    return rules.replace("PASSWORD", PASSWORD).replace("~broadstreet", f"~{prefix}")


def create_secure_redis(directory, certificates):
    """It speaks only TLS, and its only user is the one in the manual."""
    directory.mkdir()
    (directory / "users.acl").write_text(f"user default off\nuser {USER} {read_redis_acl()}\n")
    server = RedisServer(directory)
    server.config = {
        "port": 0,
        "tls-port": server.port,
        "tls-cert-file": certificates.server,
        "tls-key-file": certificates.server,
        "tls-auth-clients": "no",
        "aclfile": "users.acl",
    }
    return server
