"""The paper in plain torch. Start at `ipslt.py`; everything that is only there for speed is in `fast/`.

Shapes: B clips, T time steps, L target tokens, D model width, V vocabulary size, K refinement iterations.
Sequences travel as "rows": an (N, D) matrix of their steps, with a `Layout` that says where each row belongs.
"""
