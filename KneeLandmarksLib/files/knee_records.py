"""Knees as plain JSON values, and back, without loss."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from ..core.geometry import Floats
from ..core.knee import Knee, Margins, Reason
from ..core.radiograph import Spacing
from ..core.scheme import Scheme


def knee_to_record(knee: Knee) -> dict[str, Any]:
    """Everything about a knee, ready for `json.dumps`. NaN becomes null."""
    scheme, margins = knee.scheme, knee.margins
    return {
        "scheme": {"landmarks": list(scheme.landmarks), "outline": list(scheme.outline), "sided": scheme.sided},
        "side": knee.side,
        "points_px": _to_lists(knee.points_px),
        "uncertainty_px": _to_lists(knee.uncertainty_px),
        "outline_px": _to_lists(knee.outline_px),
        "spacing": spacing_to_record(knee.spacing),
        "doubt": float(knee.doubt),
        "reasons": [reason.value for reason in knee.reasons],
        "margins": margins and {"femur_px": _to_lists(margins.femur_px), "tibia_px": _to_lists(margins.tibia_px)},
        "measurements": {name: float(value) for name, value in knee.measurements.items()},
    }


def knee_from_record(record: Mapping[str, Any]) -> Knee:
    """The inverse of `knee_to_record`."""
    scheme, spacing, margins = record["scheme"], record["spacing"], record["margins"]
    return Knee(
        scheme=Scheme(tuple(scheme["landmarks"]), tuple(scheme["outline"]), scheme["sided"]),
        side=record["side"],
        points_px=_to_points(record["points_px"]),
        uncertainty_px=None if record["uncertainty_px"] is None else np.array(record["uncertainty_px"], np.float64),
        outline_px=None if record["outline_px"] is None else _to_points(record["outline_px"]),
        spacing=spacing_from_record(spacing),
        doubt=record["doubt"],
        reasons=tuple(Reason(code) for code in record["reasons"]),
        margins=Margins(_to_points(margins["femur_px"]), _to_points(margins["tibia_px"])) if margins else None,
        measurements=dict(record["measurements"]),
    )


def spacing_to_record(spacing: Spacing | None) -> dict[str, Any] | None:
    return asdict(spacing) | {"x_mm": float(spacing.x_mm), "y_mm": float(spacing.y_mm)} if spacing else None


def spacing_from_record(record: Mapping[str, Any] | None) -> Spacing | None:
    """The inverse of `spacing_to_record`. A record without `calibrated` tells it in the words of its `source`."""
    if not record:
        return None
    calibrated = record.get("calibrated", "calibrated" in record["source"].replace("uncalibrated", ""))
    return Spacing(record["x_mm"], record["y_mm"], record["source"], calibrated)


def _to_lists(values: Floats | None) -> list[Any] | None:
    return None if values is None else np.where(np.isnan(values), np.array(None), values).tolist()


def _to_points(values: list[Any]) -> Floats:
    return np.array(values, np.float64).reshape(-1, 2)
