"""IP-SLT, sign language translation with iterative prototypes, as a fairseq plugin."""
