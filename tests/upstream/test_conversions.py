"""What `kipper patches new` makes of Debian's CVE patches. Run with `make test-upstream`."""

import subprocess
from pathlib import Path

from harness.site import SERVERS


def test_every_fix_is_refused_with_a_reason_or_compiles():
    script = Path(__file__).with_name("survey-fixes.sh")
    lines = []
    for server in SERVERS:
        lines += subprocess.check_output([script, server], text=True, timeout=3600).splitlines()
    print("", *lines, sep="\n")
    assert {line.split()[0] for line in lines} == {"compiles", "refused"}
    assert "compiles CVE-2026-27654.patch" in lines
