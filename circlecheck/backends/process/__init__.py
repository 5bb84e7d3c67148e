"""Keeps a backend in processes of its own, so that a crash or a hang costs one case.

A ``Worker`` is the checker's handle. Through a *connection* it talks, in the messages of ``wire``, to the *server*,
the process that holds the backend. ``supervisor`` starts a server, and another after each crash.
"""
