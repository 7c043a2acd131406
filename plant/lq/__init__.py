"""The linear-quadratic problem: one unknown system, and known systems that it drives."""
