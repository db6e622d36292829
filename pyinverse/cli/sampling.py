"""Checks that two files were sampled alike."""

from .. import files

_STEP_TOLERANCE = 0.01  # Relative.
_MOST_DRIFT = 0.25  # In steps, over a whole table. It allows for an axis with few digits.


def require_same_steps(
    data: files.Recording, other: files.Recording, name: str, axes: dict[int, int]
) -> None:
    """`axes` maps each of `other`'s axes to the data's."""
    if data.kind == other.kind == "audio" and data.layout.rate != other.layout.rate:
        raise ValueError(
            f"{name} is at {other.layout.rate} Hz, and the input at {data.layout.rate} Hz. "
            "Resample one, or pass --ignore-step."
        )
    for own_axis, data_axis in axes.items():
        own, wanted = other.steps.get(own_axis), data.steps.get(data_axis)
        if own is None or wanted is None:
            continue
        tolerance = _STEP_TOLERANCE
        if other.kind == "table":
            tolerance = max(tolerance, _MOST_DRIFT / len(other.values))
        if abs(own.ratio_to(wanted) - 1) > tolerance:
            along = f" along {data.axes[data_axis]}" if data.axes else ""
            units = "" if own.unit and wanted.unit else "name the units as in 'time (ms)', "
            raise ValueError(
                f"{name} has a step of {own}{along}, and the input one of {wanted}. "
                f"Resample one, {units}or pass --ignore-step."
            )
