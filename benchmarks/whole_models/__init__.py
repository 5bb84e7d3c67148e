"""How well the whole-model check tells sound backends from planted faults, by final outputs alone.

A *run* is one model's outputs for one input, from a built-in backend or from LiteRT on a copy of the model
in which one layer is spoilt. Each run is judged against the unspoilt model.
"""
