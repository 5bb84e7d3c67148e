"""The reader's promise as a fuzz target.

With atheris installed: python -m suites.formats.fuzzing CORPUS_FOLDER [libFuzzer flags]
"""

import contextlib
import sys
from pathlib import Path


def survive(data):
    """Read, validate, show and write any bytes, meeting only deliberate errors. Gives how far they got."""
    from circlecheck.oracle.errors import CheckFailure, InputError, NotExportable
    from circlecheck.oracle.formats import read_model, write_model
    from circlecheck.oracle.passes import validate

    try:
        model = read_model(data)
    except InputError as error:
        assert "\n" not in str(error)
        return "refused"
    repr(model.graph)
    try:
        validate(model)
    except CheckFailure:
        return "invalid"
    for format in "tflite", "circle":
        with contextlib.suppress(NotExportable):
            read_model(write_model(model, format))
    return "valid"


def main():
    import atheris

    with atheris.instrument_imports(include=["circlecheck"]):
        from circlecheck.oracle.errors import NotExportable
        from circlecheck.oracle.formats import write_model
    from suites.formats.samples import SAMPLES
    from suites.passes.support import random_cases

    models = [make() for make in SAMPLES.values()] + [
        case.model for case in random_cases("corpus", 400, size=2)
    ]
    for index, model in enumerate(models):
        for format in ("tflite", "circle")[: 1 + (index % 4 == 0)]:
            with contextlib.suppress(NotExportable):
                Path(sys.argv[1], f"{index}.{format}").write_bytes(write_model(model, format))
    atheris.Setup(sys.argv, survive)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
