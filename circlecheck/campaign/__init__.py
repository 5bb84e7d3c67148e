"""Fuzzing campaigns: cases in numbered chunks, run anywhere and folded together in order.

A *job* runs *chunks* of consecutive cases, a *batch* at a time, and gives a ``ChunkResult`` for each. A coverage
*point* is an operator on a type with one option or shape class. It is *unproductive* on a backend that mostly refuses
it or meets a fault there that is already found, and *retired* once that has happened often. A *steering* is what
earlier chunks have taught, frozen, so that the same seed gives the same findings for any number of jobs.
"""
