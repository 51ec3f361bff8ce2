"""Data: manifests, feature files, the vocabulary and the data folder that `ipslt binarize` makes of them."""
