"""The lab commands for `./lab.yaml`, as far as they go without guests. A failure is raised, not printed."""

from tests.support.product import vgpubench


def provision(scenario, dry_run=False):
    flags = ["--dry-run"] if dry_run else []
    return vgpubench("--debug", "provision", scenario, "--vms-only", *flags).stdout


def teardown():
    return vgpubench("--debug", "teardown", "--yes").stdout
