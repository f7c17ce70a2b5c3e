# Builds a wheel and an archive for each system. A tag such as v0.2.0 also gets a draft release that holds them.
name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-pc-windows-msvc, runner: windows-2025 }
    defaults:
      run:
        shell: bash
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: 21

      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: stable
          manylinux: 2_28
          args: --release --locked --out dist

      - name: Install it, and write a test
        run: |
          pip install dist/*.whl
          [ "$GITHUB_REF_TYPE" != tag ] || [ "$(exlong-gen --version)" = "exlong-gen ${GITHUB_REF_NAME#v}" ]
          cp -r examples/factorial "$RUNNER_TEMP/factorial"
          exlong-gen suite --project "$RUNNER_TEMP/factorial" --strategy solver --write
          exlong-gen suite --project "$RUNNER_TEMP/factorial" --check

      - name: Pack the wheel's binary as an archive
        run: |
          python -m zipfile --extract dist/*.whl unpacked
          name=exlong-gen-$TARGET
          mkdir "$name" out
          cp unpacked/*.data/scripts/exlong-gen* README.md LICENSE crates/java/jvm/lib/LICENSE-ASM.txt "$name"
          chmod +x "$name"/exlong-gen*
          cp dist/*.whl out
          if [ "$RUNNER_OS" = Windows ]; then
            python -m zipfile --create "out/$name.zip" "$name"
          else
            tar -czf "out/$name.tar.gz" "$name"
          fi

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: out
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sums=$(sha256sum -- *)
          echo "$sums" >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag --generate-notes ./*
