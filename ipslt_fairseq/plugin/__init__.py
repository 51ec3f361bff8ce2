"""The fairseq side: importing this registers the task, models, criterion, optimiser and scorer."""

from ..startup import logging_left_alone

with logging_left_alone():
    from . import compat, criterion, model, optimizer, scorer, task

__all__ = ["compat", "criterion", "model", "optimizer", "scorer", "task"]

compat.patch_fairseq()
