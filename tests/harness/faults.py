"""Holds a controller that was built with faults at chosen stages. See controller/common/fault."""

from harness.host import descendants, of_those_left, status, wait_for


def set_faults(site, *faults):
    """The controller never sees the file empty, so a hold that stays is not let go in between."""
    newer = site.fault_file.with_suffix(".new")
    newer.write_text(" ".join(faults))
    newer.replace(site.fault_file)


def await_held(site, stage, count=1):
    log = site.dir / "logs/controller.log"
    wait_for(lambda: log.read_text().count(f"holding at {stage}") >= count, f"the {stage} stage")


def restored_servers(site):
    """The processes that CRIU has restored in the site's decoys, from templates or checkpoints."""
    family = of_those_left(status, descendants(site.controller_pid))
    names = (site.server, "hp-template")
    return [pid for pid, facts in family.items() if facts["Name"][0].startswith(names)]
