"""`python -m modelhook` runs the command, which is a package of its own."""

import sys
from importlib.metadata import entry_points

if __name__ == "__main__":
    for command in entry_points(group="console_scripts", name="modelhook"):
        sys.exit(command.load()(prog_name="modelhook"))
    sys.exit("The command is not installed. Install modelhook-cli, from packages/cli.")
