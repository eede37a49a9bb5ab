"""Runs every case on the simulated device, under the rules on the command line, and prints those that fail."""

import argparse
import traceback

from torchspectral._kernels.thresholds import overridden

from .cases import CASES, CPU, gap
from .simulated import RULES, SIM


def failures(options):
    for name, (kinds, _) in CASES.items():
        for kind in kinds.split()[: options.graphs] * name.startswith(tuple(options.names or [""])):
            try:
                found = gap(name, kind, CPU if options.cpu_graph else SIM, SIM if options.default_device else None)
                assert found < 0.02, f"differs from the CPU by {found:.1e}"
            except Exception:
                yield f"{name} [{kind}]\n{traceback.format_exc(-3)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="prefixes of the cases to run")
    parser.add_argument("--graphs", type=int, help="how many graphs to try for each")
    for rule in (*vars(RULES), "default_device", "cpu_graph", "stay"):
        parser.add_argument(f"--{rule.replace('_', '-')}", action="store_true")
    with overridden(**{"host_entries": 0} if parser.parse_args(namespace=RULES).stay else {}):
        raise SystemExit("\n".join(failures(RULES)) or None)
