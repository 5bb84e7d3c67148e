"""What operators compute, as interval functions of explicit arguments. Nothing here sees a node.

``dtype`` is the type of the result, and ``precision`` says what one rounding costs. A result is
*undetermined* where anything goes. An input is *undefined* if a backend may fail on it outright, as on an
index out of range; a function that can meet one takes a callback, ``undefined``, and tells it why.
"""

from collections.abc import Callable

Undefined = Callable[[str], None]
