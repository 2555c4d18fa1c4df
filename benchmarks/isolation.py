"""Real isolation tests on this computer, which must tell shared cores from split cores."""

import sys
import tempfile

import vgpubench

SPLIT = "local-isolation-split"
SHARED = "local-isolation-shared"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        campaign = vgpubench.run([SPLIT, SHARED], results=folder, progress=True)
        print(campaign, flush=True)
    rows = {row.scenario: row for row in campaign.rows}
    split_high = rows[SPLIT].isolation_ratio_high
    shared_low = rows[SHARED].isolation_ratio_low
    if split_high is None or shared_low is None:
        sys.exit("A test has no interval. The report above says why.")
    if shared_low <= split_high:
        sys.exit(f"The intervals overlap: split cores reach {split_high:.2f}, and shared cores {shared_low:.2f}.")


if __name__ == "__main__":
    main()
