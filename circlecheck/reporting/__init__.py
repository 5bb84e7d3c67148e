"""Shows what runs have found.

``console`` prints one summary. For the rest, ``digest`` adds runs up into a ``Report``, whose *matrix* gives each
operator and dtype a *status* on each backend; the HTML page, the Markdown and the JUnit XML are made from that.
"""
