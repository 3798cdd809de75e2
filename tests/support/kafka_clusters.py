"""Kafka as it is run in production: three brokers, or one that enforces an operator's policy."""

import os
import re
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from broadstreet.local import KafkaServer, find_free_port
from broadstreet.local.executables import JAVA, find_executable
from broadstreet.local.jars import get_class_path

_CLUSTER_ID = "BHRocmVlLWJyb2tlcnMtMQ"


class _ClusterNode(KafkaServer):
    def _copy_empty_storage(self):
        super()._copy_empty_storage()
        path = self.folder / "data" / "meta.properties"
        text = re.sub(r"cluster\.id=.*", f"cluster.id={_CLUSTER_ID}", path.read_text())
        path.write_text(re.sub(r"node\.id=.*", f"node.id={self.config['node.id']}", text))


@contextmanager
def start_cluster(directory):
    """Yield three nodes by id. Each is a broker and a controller, and holds every partition."""
    controllers = {node_id: f"127.0.0.1:{find_free_port()}" for node_id in (1, 2, 3)}
    voters = ",".join(f"{node_id}@{address}" for node_id, address in controllers.items())
    with ExitStack() as stack:
        nodes = {node_id: _ClusterNode(directory / str(node_id)) for node_id in controllers}
        for node_id, node in nodes.items():
            node.config = {
                "node.id": node_id,
                "listeners": f"CLIENT://{node.address},CONTROLLER://{controllers[node_id]}",
                "controller.quorum.voters": voters,
                "default.replication.factor": 3,
                "offsets.topic.replication.factor": 3,
                "min.insync.replicas": 2,
            }
            stack.callback(node.kill)
            node.launch()
        for node in nodes.values():
            node.wait_until_ready()
        yield nodes


class RestrictedKafka(KafkaServer):
    """Enforces RestrictedTopics.java, and Kafka's default minimum session timeout."""

    def _prepare(self):
        self.config |= {
            "create.topic.policy.class.name": "RestrictedTopics",
            "group.min.session.timeout.ms": 6000,
        }
        compiler = find_executable(JAVA).resolve().with_name("javac")
        source = Path(__file__).with_name("RestrictedTopics.java")
        subprocess.run([compiler, "-cp", get_class_path(), "-d", self.folder, source], check=True)
        command = super()._prepare()
        command[command.index("-cp") + 1] += f"{os.pathsep}{self.folder}"
        return command
