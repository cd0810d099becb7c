"""`python -m tests.chaos [campaign|soak]`. It needs Linux. Logs are kept if it fails."""

import argparse
import logging
import re
import shutil
import signal
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from tests.chaos.campaign import Campaign
from tests.chaos.soak import soak


def run_campaign(directory, seed, faults, records):
    with closing(Campaign(directory, seed, full=True)) as campaign:
        cards = []
        while len(cards) < faults:
            cards += campaign.deck()
        distances = campaign.run(cards[:faults], records)
    stream = campaign.stream
    print(
        f"\nSeed {seed}: {len(campaign.struck)} faults over {stream.sent.total():,} records,",
        end=" ",
    )
    print(f"of which {len(stream.bad):,} were bad. Every check passed.")
    is_real = campaign.systems[0].disk.is_tmpfs
    print("Disks were tmpfs mounts." if is_real else "A full disk was a limit on file sizes.")
    print("\n| Fault | Times |\n|---|---|")
    for name, times in Counter(campaign.struck).most_common():
        print(f"| {name} | {times} |")
    print("\n| System | From least squares | Checkpoints checked | Predictions checked |")
    print("|---|---|---|---|")
    stops = Counter()
    for system in campaign.systems:
        seen = f"{system.checkpoints_seen:,} | {system.predictions_seen:,}"
        print(f"| {system.name} | {distances[system.name]:.0e} | {seen} |")
        for _, line in system.stops():
            message = line.partition(" error ")[2].strip().replace(str(directory), "")
            stops[re.sub(r"\d+", "N", message)] += 1
    print("\n| A process stopped, and said | Times |\n|---|---|")
    for message, times in stops.most_common():
        print(f"| {message} | {times} |")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("run", nargs="?", choices=["campaign", "soak"], default="campaign")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--records", type=int, default=5_000_000)
    parser.add_argument("--minutes", type=float, default=20, help="of the soak")
    parser.add_argument("--backlog", type=int, default=10_000_000, help="records, in the soak")
    options = parser.parse_args()
    logging.getLogger("streamlr").setLevel("ERROR")  # the checks read damaged stores too
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
    directory = Path(tempfile.mkdtemp(prefix="streamlr-chaos-"))
    try:
        if options.run == "soak":
            soak(directory, options.seed, options.minutes, options.backlog)
        else:
            run_campaign(directory, options.seed, options.faults, options.records)
    except BaseException:
        for data in directory.glob("kafka/*.data"):
            shutil.rmtree(data)
        print(f"The logs are in {directory}")
        raise
    shutil.rmtree(directory)


main()
