"""Starts a cluster, runs a command against it, and ends it. For example: `python -m tests.cluster bash`.

The command finds kubectl on its PATH. KUBECONFIG names a user who holds only the shipped Role, in a namespace of their
own, and ADMIN_KUBECONFIG names the admin.
"""

import argparse
import os
import signal
import subprocess
import sys

from tests.cluster.cluster import Cluster
from tests.cluster.programs import KUBERNETES, Unavailable


def _run(command: list[str], cluster: Cluster) -> int:
    namespace = cluster.new_namespace()
    print(f"The namespace is {namespace.name}, and the servers' logs are in {cluster.folder}.", file=sys.stderr)
    variables = {
        "KUBECONFIG": str(namespace.kubeconfig),
        "ADMIN_KUBECONFIG": str(cluster.kubeconfig),
        "PATH": f"{os.environ['PATH']}:{KUBERNETES}",
    }
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the command, which may need the cluster to clean up
    return subprocess.run(command, env=os.environ | variables).returncode


def main() -> int | str:
    parser = argparse.ArgumentParser(prog="python -m tests.cluster", description=__doc__)
    parser.add_argument("--nodes", type=int, default=2, help="how many real nodes it has (default: 2)")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if not arguments.command:
        parser.error("name a command, such as bash")
    try:
        with Cluster(arguments.nodes) as cluster:
            return _run(arguments.command, cluster)
    except (Unavailable, FileNotFoundError) as error:
        return str(error)


sys.exit(main())
