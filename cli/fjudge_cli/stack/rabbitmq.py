"""Runs RabbitMQ on loopback, with a user for each service. A worker may only read its own queues and send reports."""

import base64
import hashlib
import json
import re
import secrets
from collections.abc import Callable
from typing import Any

from fjudge import broker
from fjudge.jobs import Queue
from fjudge_cli.stack.children import Child, Program
from fjudge_cli.stack.network import wait_until_listening
from fjudge_cli.stack.server import SERVICES, Server

_VHOST = "fjudge"
_USER_DEFAULTS = {"hashing_algorithm": "rabbit_password_hashing_sha256", "tags": ""}
# A worker may read the queue named here, and any queue whose name extends that name after a dot.
_WORKER_QUEUES = {"compiler": Queue.COMPILE, "judge": Queue.JUDGE, "gpu-eval": "eval", "workspace": "workspace"}
_ERLANG_OPTIONS = (
    "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none"
    " -aten heartbeat_interval 60000"  # a lone node has no peers to greet ten times a second
)


class RabbitMQ(Server):
    title = "RabbitMQ"
    setting = "BROKER_URL"

    def url(self, service: str) -> str:
        return f"amqp://{service}:{self.password(service)}@127.0.0.1:{self.data.port('rabbitmq')}/{_VHOST}"

    async def start(self, spawn: Callable[[Program], Child]) -> None:
        home = self.data.folder("rabbitmq")
        epmd_port = self.data.port("epmd")
        definitions_file = self.data.write("rabbitmq/definitions.json", json.dumps(self.definitions(), indent=2))
        settings = {
            "listeners.tcp.1": f"127.0.0.1:{self.data.port('rabbitmq')}",
            "definitions.import_backend": "local_filesystem",
            "definitions.local.path": definitions_file,
            "log.console": "true",
            "log.console.level": "warning",
            "log.console.use_colors": "off",
            "log.file": "false",
        }
        config_text = "".join(f"{key} = {value}\n" for key, value in settings.items())
        config_file = self.data.write("rabbitmq/rabbitmq.conf", config_text)
        env = self.base_env(home) | {
            "ERL_CRASH_DUMP": str(home / "erl_crash.dump"),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(epmd_port),
            "RABBITMQ_NODENAME": "fjudge@localhost",
            "RABBITMQ_DIST_PORT": str(self.data.port("erlang")),
            "RABBITMQ_CONFIG_FILE": str(config_file),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(home / "advanced.config"),
            "RABBITMQ_MNESIA_BASE": str(home / "data"),
            "RABBITMQ_LOG_BASE": str(home / "logs"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.data.write("rabbitmq/plugins", "[].\n")),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": _ERLANG_OPTIONS,
            "RUNNING_UNDER_SYSTEMD": "true",  # makes the script exec the server, so that our signals reach it
        }
        # Start Erlang's port mapper here, because Erlang would start it as a daemon that outlives the stack.
        spawn(Program(name="epmd", argv=[self.prefix / "bin/epmd", "-port", str(epmd_port)], env=env, stop_order=1))
        await wait_until_listening(epmd_port)
        spawn(Program(name="rabbitmq", argv=[self.prefix / "lib/rabbitmq/sbin/rabbitmq-server"], env=env))
        await wait_until_listening(self.data.port("rabbitmq"))

    def password(self, service: str) -> str:
        return self.data.password(f"rabbitmq-{service}")

    def definitions(self) -> dict[str, Any]:
        """Return the virtual host, the users and their permissions, in RabbitMQ's format for definitions."""
        return {
            "vhosts": [{"name": _VHOST}],
            "users": [
                {"name": name, "password_hash": _hash_password(self.password(name)), **_USER_DEFAULTS}
                for name in SERVICES
            ],
            "permissions": [{"user": name, "vhost": _VHOST, **_permissions(name)} for name in SERVICES],
        }


def _permissions(service: str) -> dict[str, str]:
    """Return regular expressions for the queues and exchanges that a service may configure, write and read."""
    if service == "gateway":
        return dict.fromkeys(("configure", "write", "read"), r"^fjudge\.")
    control_queues = re.escape(broker.control_queue(_WORKER_QUEUES[service], "")) + ".+"
    job_queues = re.escape(broker.job_queue(_WORKER_QUEUES[service])) + r"(\..+)?"
    reports = re.escape(broker.REPORTS)
    if service == "workspace":
        job_queues = re.escape(broker.WORKSPACES)
        reports += f"|{re.escape(broker.ANSWERS)}"
    return {
        "configure": f"^{control_queues}$",
        "write": f"^({control_queues}|{reports})$",
        "read": f"^({control_queues}|{re.escape(broker.CONTROL)}|{job_queues})$",
    }


def _hash_password(password: str) -> str:
    """Hash a password as rabbit_password_hashing_sha256 does."""
    salt = secrets.token_bytes(4)
    return base64.b64encode(salt + hashlib.sha256(salt + password.encode()).digest()).decode()
