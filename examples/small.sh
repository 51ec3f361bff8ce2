#!/usr/bin/env bash
# Backbone features, sized for a CPU. For features at frame rate, add --conv-blocks 2.
source "$(dirname "$0")/common.sh"

train --arch ip_slt_tiny --model-dim 160 --ffn-dim 448 --distill-weight 15 --label-smoothing 0.1 \
    --dropout 0.1 --word-dropout 0.1 --frame-jitter 0.4 \
    --optimizer adam --adam-betas '(0.9, 0.98)' --lr 2.5e-3 --weight-decay 0.3 --clip-norm 1 \
    --lr-scheduler cosine --warmup-updates 200 --max-update 6660 --batch-size 48 --batch-size-valid 256 \
    --validate-interval 3 --save-interval 3 --best-checkpoint-metric bleu4
