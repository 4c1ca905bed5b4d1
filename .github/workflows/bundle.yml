name: Bundle

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

jobs:
  bundle:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # The runners have no screen, and on Windows no OpenGL.
      - uses: pyvista/setup-headless-display-action@v4
        with:
          qt: true
      - name: Install the CPU build of torch, which is not Linux's default
        if: runner.os == 'Linux'
        run: pip install torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu
      - run: pip install torch==2.13.0 ".[bundle]"
      - run: pyinstaller --noconfirm build.spec
      - name: Pack it, since an artifact keeps neither links nor permissions
        run: tar -czf MedPoints.tar.gz -C dist ${{ runner.os == 'macOS' && 'MedPoints.app' || 'MedPoints' }}
      - name: Unpack what ships, to test that
        run: mkdir shipped && tar -xzf MedPoints.tar.gz -C shipped
      - if: runner.os == 'macOS'
        run: codesign --verify --deep --strict shipped/MedPoints.app
      - name: Compile first, or the self-test would pass on the kernels' stand-ins
        run: |
          viewer=shipped/${{ runner.os == 'macOS' && 'MedPoints.app/Contents/MacOS' || 'MedPoints' }}/medpoints-viewer
          "$viewer" --compile-kernels
          "$viewer" --self-test
      - uses: actions/upload-artifact@v4
        with:
          name: MedPoints-${{ runner.os }}
          path: MedPoints.tar.gz
