"""Reads what the controller has recorded of a connection."""

import io
import json
import subprocess
import tarfile

from harness.host import wait_for
from harness.site import KIPPER


def show(site, incident):
    return json.loads(site.command("incidents", "show", "--json", incident["id"]).stdout)


def story(site, connection):
    """The incident and its events, once its decoy has ended."""
    ended = wait_for(lambda: (each := site.incident(connection)).get("end") and each, "the end")
    return show(site, ended)


def events(told, *kinds):
    return [event for event in told["events"] if event["kind"] in kinds]


def export(site, told, *flags):
    """The files of an incident's bundle, without its folder's name."""
    command = [KIPPER, "--config", site.config, "incidents", "export", told["id"], "-o-", *flags]
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(command))) as archive:
        return {
            member.name.removeprefix(told["id"] + "/"): archive.extractfile(member).read()
            for member in archive
        }
