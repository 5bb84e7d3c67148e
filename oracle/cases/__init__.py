"""A case is a model with the calls to make on it. This package evaluates cases and cuts them into smaller ones.

An *expectation* is the intervals of a case's tensors. A *lookup* gives a tensor's value, so that some nodes can be
*extracted* as a case of their own: a *window* of consecutive nodes, a *prefix* of a recurrent operator's time steps,
or one *trip* through a body. The *spread* estimates how far sound runs of a whole model lie apart.
"""
