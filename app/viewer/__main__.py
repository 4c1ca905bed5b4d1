import sys

# Not relative: PyInstaller runs this file as a script, outside its package.
from medpoints.app.viewer import main  # pyright: ignore[reportMissingImports]

if __name__ == "__main__":
    sys.exit(main())
