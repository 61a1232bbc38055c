"""Run every benchmark, each in a process of its own: `python -m benchmarks [--data DIR]`."""

import subprocess
import sys
from pathlib import Path

from benchmarks.timing import arguments, print_machine


def main():
    arguments(__doc__)
    print_machine()
    failed = []
    for path in sorted(Path(__file__).parent.glob("[!_]*.py")):
        if '__name__ == "__main__"' in path.read_text(encoding="utf-8"):
            print(f"\n## {path.stem}\n", flush=True)
            if subprocess.run([sys.executable, "-m", f"benchmarks.{path.stem}", *sys.argv[1:]]).returncode:
                failed.append(path.stem)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
