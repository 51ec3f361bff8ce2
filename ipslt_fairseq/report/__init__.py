"""One offline page on what refinement did to a split."""
