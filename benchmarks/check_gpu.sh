#!/usr/bin/env bash
# Parity with the CPU in float32, fp16 and bf16; train, resume and generate in each; then the timings.
set -euo pipefail
cd "$(dirname "$0")/.."
python -c 'import sys, torch; print(torch.cuda.get_device_name(), torch.__version__) if torch.cuda.is_available() else sys.exit("torch sees no GPU")'
python -m pytest --quiet --numprocesses 6 --dist worksteal tests/test_gpu.py
python -m benchmarks.speed --device cuda
