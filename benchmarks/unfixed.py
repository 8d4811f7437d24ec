"""A demo site served by a Debian build that really has a flaw."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.site import BUILD, Site, running, wait_until

SERVER, FLAW = "nginx", "CVE-2026-27654"


@contextmanager
def unfixed_site() -> Iterator[Site]:
    script = BUILD.parent / "scripts/unfixed-nginx.sh"
    root = Path(subprocess.check_output([script], text=True, timeout=900).strip())
    with running(SERVER, "--stock") as site:
        site.stop_server()
        shutil.copy(root / "usr/sbin/nginx", site.dir / "sbin/nginx")
        for library in root.glob("**/x86_64-linux-gnu/*.so.*"):
            shutil.copy(library, site.dir / "lib")
        with site.start_server() as server:
            try:
                wait_until(site.answers, "the unfixed nginx")
                yield site
            finally:
                server.terminate()
