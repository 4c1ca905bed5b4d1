"""The bundle's entry point. Its two programs share one archive, and differ only in name and in having a console."""

import sys
from pathlib import Path

if Path(sys.executable).stem == "medpoints":
    from medpoints.app.cli import main
else:
    from medpoints.app.viewer import main

sys.exit(main())
