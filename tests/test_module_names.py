"""The server lists its modules, so one counts whatever its file is called."""

import shutil

import pytest

from harness.site import TOP, Site


@pytest.mark.parametrize(
    ("file", "name"), [("mod_info.so-3.11", "mod_info"), ("information.so", "information")]
)
def test_module_with_an_unusual_file_name(file, name):
    with Site("apache") as site:
        shutil.copy(TOP / "build/lib/kipper/servers/apache/modules/mod_info.so", site.dir / file)
        with open(site.dir / "conf/server.conf", "a") as configuration:
            configuration.write(f"LoadModule info_module {file}\n")
        site.reload()
        with site.connect() as connection:
            assert connection.probe(site.exploit).matches(site.exploit["fixed"])
            assert f"accept_modules does not list {name}" in site.incident(connection)["reason"]
