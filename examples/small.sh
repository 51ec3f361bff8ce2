#!/usr/bin/env bash
# Backbone features, sized for a CPU.
source "$(dirname "$0")/common.sh"

train --arch ip_slt_tiny --model-dim 192 --ffn-dim 512 --dropout 0.1 --label-smoothing 0.1 \
    --optimizer adam --adam-betas '(0.9, 0.98)' --lr 2e-3 --weight-decay 0.05 --clip-norm 1 \
    --lr-scheduler cosine --warmup-updates 300 --max-update 4400 \
    --batch-size 64 --batch-size-valid 256 --validate-interval 5 --save-interval 5 --best-checkpoint-metric bleu4
