# Copy to .github/workflows/qualify.yml. Each cell runs in its official CANN container, on a runner with an NPU.
name: qualify

on:
  workflow_dispatch:
  pull_request:
    paths: [matrix.toml, "suite/**"]

permissions:
  contents: read

env:
  # Set this repository variable to a wheel's URL or a git URL. The bare name on an index is not ours.
  OPMATRIX: ${{ vars.OPMATRIX_SOURCE }}
  SHARDS: 1

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      jobs: ${{ steps.list.outputs.jobs }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: { python-version: "3.11" }
      - run: pip install "$OPMATRIX"
      - id: list
        run: |
          jobs=$(opmatrix jobs --shards "$SHARDS")
          echo "jobs=$jobs" >> "$GITHUB_OUTPUT"

  cell:
    needs: plan
    name: ${{ matrix.id }}
    runs-on: [self-hosted, linux]
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.jobs) }}
    container:
      # 910b is for Atlas A2. The other chips are a3, 310p, 910 and 950.
      image: ascendai/cann:${{ matrix.cann_tag }}-910b-ubuntu22.04-py3.11
      options: >-
        --device /dev/davinci0 --device /dev/davinci_manager --device /dev/devmm_svm --device /dev/hisi_hdc
      volumes:
        - /usr/local/dcmi:/usr/local/dcmi:ro
        - /usr/local/bin/npu-smi:/usr/local/bin/npu-smi:ro
        - /usr/local/Ascend/driver/lib64:/usr/local/Ascend/driver/lib64:ro
        - /usr/local/Ascend/driver/version.info:/usr/local/Ascend/driver/version.info:ro
        - /etc/ascend_install.info:/etc/ascend_install.info:ro
        # Containers on one host then take turns on a device.
        - /tmp:/host-tmp
    env:
      CELL: ${{ matrix.cell }}
      SHARD: ${{ matrix.shard }}
      OPMATRIX_LOCKS: /host-tmp
    steps:
      - uses: actions/checkout@v5
      - run: python3 -m venv /opt/opmatrix && /opt/opmatrix/bin/pip install "$OPMATRIX"
      - run: /opt/opmatrix/bin/opmatrix run --device npu --cell "$CELL" --shard "$SHARD"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: run-${{ matrix.id }}
          path: reports/runs

  gate:
    needs: cell
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: { python-version: "3.11" }
      - run: pip install "$OPMATRIX"
      - uses: actions/download-artifact@v5
        with: { pattern: "run-*", path: parts, merge-multiple: true }
      - run: opmatrix report parts/*
      - run: opmatrix gate
      - if: ${{ !cancelled() }}
        run: cat reports/latest/matrix.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: reports
