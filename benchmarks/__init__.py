"""Timings, and the stock-fairseq IP-SLT that they and the parity test compare against."""
