"""Time and memory of `circlecheck run` on models of real size."""
