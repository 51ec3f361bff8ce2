#!/usr/bin/env bash
# Landmarks at frame rate, on a small corpus: most of this is about doing well on signers never seen.
source "$(dirname "$0")/common.sh"

train --arch ip_slt_tiny --conv-blocks 2 --normalize whiten --dropout 0.1 \
    --ctc-weight 0.5 --distill-weight 3 --label-smoothing 0.1 \
    --point-jitter 0.25 --time-warp 0.3 --time-crop 0.05 --time-mask 0.08 --channel-mask 0.4 \
    --scale-jitter 0.2 --shift-jitter 0.1 \
    --optimizer adam --adam-betas '(0.9, 0.98)' --lr 2e-3 --weight-decay 0.05 --clip-norm 1 \
    --lr-scheduler cosine --warmup-updates 100 --max-update 3000 --batch-size 32 --batch-size-valid 256 \
    --validate-interval 20 --save-interval 20 --best-checkpoint-metric nll_loss
