"""Validate deploy/ without starting anything: `./run exec python tools/check_deploy.py`.

Needs `docker compose` or docker-compose, kustomize, promtool and systemd-analyze on the PATH, and no Docker engine.
It works on a copy, with credentials of its own.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

from fjudge_cli.commands.provisioning import provision

DEPLOY = Path(__file__).resolve().parent.parent / "deploy"
WORKERS = ("compiler", "judge", "gpu-eval", "workspace")
# For the autoscaler's queries: what each of two gateways reports as waiting and again as running, and who serves it.
BACKLOG = {
    "compile": (1, "compiler"),
    "judge": (2, "judge"),
    "eval.cpu": (4, "cpu-eval"),
    "eval.gpu": (8, "gpu-eval"),
    "eval.gpu.h100": (16, "gpu-eval"),
    "eval.gpu.l4": (32, None),
    "workspace": (64, "workspace"),
}


def run(*command: str | Path) -> str:
    """Warnings count as failures, since systemd-analyze only warns of a misspelt setting."""
    if not shutil.which(command[0]):
        sys.exit(f"{command[0]} is not on the PATH")
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode or done.stderr.strip():
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def check_compose(deploy: Path) -> None:
    provision.main(["secrets", str(deploy / "secrets")], standalone_mode=False)
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    config = json.loads(run(*compose, "-f", deploy / "compose.yaml", "--profile", "*", "config", "--format", "json"))
    print(f"compose: {len(config['services'])} services")


def check_kubernetes(deploy: Path) -> None:
    objects = list(yaml.safe_load_all(run("kustomize", "build", deploy / "kubernetes")))
    scalers = [each["spec"] for each in objects if each["kind"] == "ScaledObject"]
    cases = [case for scaler in scalers for case in query_cases(scaler)]
    (deploy / "queries.yml").write_text(yaml.safe_dump({"tests": cases}))
    run("promtool", "test", "rules", deploy / "queries.yml")
    print(f"kubernetes: {len(objects)} objects, {len(scalers)} autoscaling queries")


def query_cases(scaler: dict[str, Any]) -> list[dict[str, Any]]:
    """With a backlog, with none, and with no gateway."""
    query, name = scaler["triggers"][0]["metadata"]["query"], scaler["scaleTargetRef"]["name"]
    idle = {"fjudge_dead_letters": 3}
    busy = idle | {
        f'fjudge_jobs{{instance="{gateway}",queue="{queue}",state="{state}"}}': count
        for queue, (count, _) in BACKLOG.items()
        for gateway in ("a", "b")
        for state in ("waiting", "running")
    }
    own = sum(2 * count for count, server in BACKLOG.values() if server == name)
    return [
        {
            "interval": "1m",
            "input_series": [{"series": key, "values": str(value)} for key, value in series.items()],
            "promql_expr_test": [{"expr": query, "exp_samples": [{"labels": "{}", "value": v} for v in expected]}],
        }
        for series, expected in ((busy, [own]), (idle, [0]), ({}, []))
    ]


def check_alerts(deploy: Path) -> None:
    run("promtool", "check", "config", deploy / "monitoring/prometheus.yml")
    run("promtool", "test", "rules", deploy / "monitoring/alerts.test.yml")
    print("alerts: their tests pass")


def check_systemd(deploy: Path) -> None:
    folder = deploy / "systemd"
    for unit in folder.glob("*.service"):  # the program must exist
        unit.write_text(unit.read_text().replace("/opt/fjudge/bin", str(Path(sys.executable).parent)))
    units = ["fjudge-gateway.service", *(f"fjudge-worker@{name}.service" for name in WORKERS)]
    run("systemd-analyze", "verify", *(folder / unit for unit in units))
    print(f"systemd: {len(units)} units")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        deploy = shutil.copytree(DEPLOY, Path(scratch, "deploy"), ignore=shutil.ignore_patterns("secrets"))
        for check in (check_compose, check_kubernetes, check_alerts, check_systemd):
            check(deploy)


if __name__ == "__main__":
    main()
