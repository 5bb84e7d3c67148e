"""Files such as label lists, which TF Lite's metadata tools pack in a zip archive after the model."""

from __future__ import annotations

import io
import zipfile

from circlecheck.oracle.errors import InputError

_MAX_BYTES = 2**28


def carry_over(source: bytes, model: bytes) -> bytes:
    """The model with the source's attachments, packed anew: their offsets count from the file's start."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(source))
    except Exception:  # Weights may look like the end of an archive by chance.
        return model
    if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
        raise InputError(
            f"the files attached to the model unpack to over {_MAX_BYTES >> 20} MiB; remove them"
        )
    result = io.BytesIO()
    result.write(model)
    try:
        with archive, zipfile.ZipFile(result, "w") as copy:
            for member in archive.infolist():
                copy.writestr(zipfile.ZipInfo(member.filename, member.date_time), archive.read(member))
    except Exception as error:  # Each decompressor has errors of its own.
        raise InputError(f"the files attached to the model are damaged ({error}); copy it again") from None
    return result.getvalue()
