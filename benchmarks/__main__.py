"""Times Tallyrun through its commands and pages, on a PostgreSQL server of its own, and checks the results."""

import argparse
import sys

from benchmarks.scenarios import SCENARIOS
from benchmarks.scratch import Failure


def main() -> None:
    listed = "\n".join(f"  {name:10} {scenario.__doc__}" for name, scenario in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=f"{__doc__}\n\n{listed}", formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("scenarios", nargs="*", default=["processes", "pages"], help="default: processes pages")
    parser.add_argument("--contracts", type=int, default=20_000, help="default: 20,000")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - SCENARIOS.keys():
        parser.error(f"no scenario named {', '.join(unknown)}")
    try:
        for name in arguments.scenarios:
            print(f"== {name}, {arguments.contracts:,} contracts", flush=True)
            SCENARIOS[name](arguments.contracts)
    except Failure as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    main()
