#!/usr/bin/env bash
# Landmarks at frame rate, on a small corpus.
source "$(dirname "$0")/common.sh"

train --arch ip_slt_tiny --conv-blocks 2 --ctc-weight 0.5 --label-smoothing 0.1 --distill-weight 3 \
    --normalize clip --time-warp 0.3 --time-crop 0.05 --time-mask 0.05 --channel-mask 0.2 --scale-jitter 0.2 --shift-jitter 0.1 \
    --optimizer adam --adam-betas '(0.9, 0.98)' --lr 2e-3 --weight-decay 0.05 --clip-norm 1 \
    --lr-scheduler cosine --warmup-updates 200 --max-update 1500 \
    --batch-size 32 --batch-size-valid 256 --validate-interval 10 --save-interval 10 --best-checkpoint-metric wer
