"""A real OpenSearch. It takes the standard ports, so use it inside a network namespace."""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from harness.host import wait_for
from harness.site import TOP

URL = "http://127.0.0.1:9200"
SETTINGS = """
discovery.type: single-node
network.host: 127.0.0.1
cluster.routing.allocation.disk.threshold_enabled: false
"""


@functools.cache
def installed():
    return Path(subprocess.check_output([TOP / "scripts/find-opensearch.sh"], text=True).strip())


class OpenSearch:
    def __enter__(self):
        """It refuses to run as root, and writes in its own folder."""
        self.scratch = tempfile.TemporaryDirectory(dir="/var/tmp")
        self.home = Path(self.scratch.name)
        shutil.copytree(installed() / "libexec/opensearch", self.home, dirs_exist_ok=True)
        (self.home / "plugins").mkdir(exist_ok=True)
        (self.home / "config/opensearch.yml").write_text(SETTINGS)
        subprocess.run(["chown", "-R", "nobody", self.home], check=True)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self.scratch.cleanup()

    def start(self):
        def ready():
            assert self.process.poll() is None, "OpenSearch has ended"
            with contextlib.suppress(OSError):
                return self.ask("GET", "/_cluster/health?wait_for_status=yellow&timeout=1s")

        environment = {
            "PATH": os.defpath,
            "OPENSEARCH_JAVA_HOME": str(installed() / "lib/jvm"),
            "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m",
        }
        command = [self.home / "bin/opensearch", "--quiet"]
        self.process = subprocess.Popen(command, env=environment, cwd=self.home, user="nobody")
        wait_for(ready, "OpenSearch", timeout=300)

    def stop(self):
        self.process.terminate()
        self.process.wait(120)

    def ask(self, method, path, body=None):
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(
            URL + path, data, {"Content-Type": "application/json"}, method=method
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.load(answer)

    def search(self, index="kipper-events-*", **body):
        self.ask("POST", f"/{index}/_refresh")
        return self.ask("POST", f"/{index}/_search", {"size": 10_000, **body})
