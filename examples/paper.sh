#!/usr/bin/env bash
# The paper's settings, for a GPU. The batch size and when to stop are our choices.
source "$(dirname "$0")/common.sh"

train --arch ip_slt --refine-iterations 3 --fusion-beta 0.5 --dropout 0.1 --distill-weight 15 \
    --optimizer adam --lr 5e-5 --lr-scheduler fixed \
    --batch-size 16 --batch-size-valid 128 --max-epoch 150 --patience 20 --best-checkpoint-metric bleu4
