"""Settles fairseq's own options for this task, so that the short command is the right one."""

import logging
from argparse import ArgumentParser
from typing import Any

from ..corpus.store import DataFolder
from ..errors import InputError
from ..scoring import CONVENTIONS, METRICS
from .criterion import IterativeDistillation

logger = logging.getLogger(__name__)
AUGMENTED = "+augmented"  # marks the split being trained on, which may also be validated on as it is


def adjust_parser(parser: ArgumentParser) -> None:
    flags = parser._option_string_actions
    parser.set_defaults(criterion="iterative_distillation", required_batch_size_multiple=1)
    parser.set_defaults(num_workers=0, data_buffer_size=0)  # a batch is a few slices of a memory map
    flags["--bf16"].dest = "autocast_bf16"  # fairseq takes --bf16 to mean a TPU
    if "--lr" in flags:
        IterativeDistillation.add_args(parser)  # fairseq only adds the flags of a criterion that was named
    if "--beam" in flags:
        parser.set_defaults(beam=3, max_len_b=0, scoring="sign")
        parser.add_argument(
            "--convention", choices=CONVENTIONS, default="", help="scoring convention; by default DATA's"
        )
    if "--path" in flags:
        parser.add_argument("--refine-iterations", dest="inference_iterations", type=int, help="decode with this K")


def adjust_training(run: Any, data: DataFolder) -> None:
    if run.task.int8:
        raise InputError("--int8 is for decoding; give it to fairseq-generate or `ipslt translate`")
    if run.criterion._name != "iterative_distillation":
        raise InputError("sign_to_text trains with --criterion iterative_distillation, also at --refine-iterations 0")
    if run.dataset.max_valid_steps is not None:
        raise InputError("scores need the whole validation split; use --validate-interval, not --max-valid-steps")

    run.dataset.train_subset += AUGMENTED
    checkpoint = run.checkpoint
    checkpoint.best_checkpoint_metric = {"bleu": "bleu4"}.get(metric := checkpoint.best_checkpoint_metric, metric)
    choices = (*METRICS, "loss", "nll_loss")
    if checkpoint.best_checkpoint_metric not in choices:
        raise InputError(f"--best-checkpoint-metric must be one of {', '.join(choices)}, not {metric!r}")
    checkpoint.maximize_best_checkpoint_metric = metric not in ("wer", "loss", "nll_loss")
    if "maximize_best_checkpoint_metric" in run.lr_scheduler:  # reduce_lr_on_plateau has its own copy
        run.lr_scheduler.maximize_best_checkpoint_metric = checkpoint.maximize_best_checkpoint_metric

    if run.dataset.valid_subset == "valid" and "valid" not in data.splits:
        logger.warning("%s has no valid split, so checkpoint_best.pt will be the latest checkpoint", data.path)
        run.dataset.disable_validation = True
        run.dataset.valid_subset = "train"  # conda-forge's fairseq loads it all the same

    # All-reducing after the backward pass is the backend that suits drop-net's unused weights and CUDA graphs.
    if run.distributed_training.ddp_backend in ("pytorch_ddp", "c10d"):
        run.distributed_training.ddp_backend = "legacy_ddp"
    if run.optimizer._name == "adam" and not (run.optimizer.use_old_adam or run.common.memory_efficient_fp16):
        run.optimizer._name = "fused_adam"


def adjust_scoring(run: Any, convention: str) -> None:
    if getattr(run.get("scoring"), "_name", None) == "sign" and not run.scoring.convention:
        run.scoring.convention = convention
