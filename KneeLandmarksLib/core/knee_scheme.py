"""The knee's points, and what other tools and studies call its points and widths. Data only."""

# KNEEL's 16 landmarks: a row along the tibial plateau, then one along the femoral condyles, each lateral to medial.
KNEE_ROWS = {"tibia": tuple(f"T{i}" for i in range(9)), "femur": tuple(f"F{i}" for i in range(9, 16))}
KNEE_LANDMARKS = KNEE_ROWS["tibia"] + KNEE_ROWS["femur"]
# The lateral and the medial end of each row.
KNEE_CORNERS = {bone: (row[0], row[-1]) for bone, row in KNEE_ROWS.items()}
# The landmarks on the two margins of each compartment, in pairs of one medial and one lateral.
COMPARTMENT_LANDMARKS = {
    "medial": ("T6", "T7", "T8", "F13", "F14", "F15"),
    "lateral": ("T2", "T1", "T0", "F11", "F10", "F9"),
}
# Tibial landmarks, and the femoral ones that lie above them.
ACROSS_THE_GAP = (("T0", "T1", "T4", "T7", "T8"), ("F9", "F10", "F12", "F14", "F15"))
# The tibial spines and the femoral notch. They lie toward the hip from their row's corners, even with bone on bone.
KNEE_PEAKS = {"tibia": ("T3", "T5"), "femur": ("F12",)}
# The notch, and the dip between the spines.
KNEE_MIDLINE = ("F12", "T4")

# The femoral width of a typical knee, and its plateau's. Lengths are shares of a knee's own width, whose pixel size may
# be unknown; dividing by this lets constants be written in millimetres.
TYPICAL_WIDTH_MM, TYPICAL_PLATEAU_MM = 86.0, 77.0

# The points of a leg beyond its knee, which a user's own measurements may name.
PLAFOND_ENDS = ("plafond_lateral", "plafond_medial")
LEG_LANDMARKS = ("hip_centre", "femoral_shaft_centre", "tibial_shaft_centre", "ankle_centre", *PLAFOND_ENDS)

# BoneFinder's outline, in the order of its files. Each bone's runs from the lateral shaft round the joint.
KNEE_OUTLINES = {bone: tuple(f"{bone}_{i}" for i in range(37)) for bone in ("femur", "tibia")}
BONEFINDER_KNEE = KNEE_OUTLINES["femur"] + KNEE_OUTLINES["tibia"]
# From shaft to shaft round the joint, as far as every model draws the bones and even a tight crop shows them.
JOINT_OUTLINES = {"femur": KNEE_OUTLINES["femur"][6:30], "tibia": KNEE_OUTLINES["tibia"][9:28]}
# Its points beyond the epicondyles and below the plateau's corners.
FAR_OUTLINE = tuple(name for bone, names in KNEE_OUTLINES.items() for name in names if name not in JOINT_OUTLINES[bone])
# The points of that outline that KNEEL's landmarks began as.
KNEE_LANDMARKS_ON_OUTLINE = dict(
    zip(KNEE_LANDMARKS, KNEE_OUTLINES["tibia"][10:27:2] + KNEE_OUTLINES["femur"][12:25:2], strict=True)
)

# The columns of the OAI's quantitative joint-space tables, without the visit's prefix, and ours for the same measure.
OAI_COLUMNS = {
    "MCMJSW": "jsw_min_medial_mm",
    **{f"JSW{x}": f"jsw_x{x}_mm" for x in range(150, 301, 25)},
    **{f"LJSW{x}": f"jsw_x{x}_mm" for x in range(700, 901, 25)},
    "XMJSW": "jsw_min_medial_x",
    "CFWDTH": "femoral_width_mm",
    "TPCFDS": "rim_distance_mm",
}
# The months since enrolment of the OAI's visits, as far as they have such readings.
OAI_VISIT_MONTHS = {0: 0, 1: 12, 2: 18, 3: 24, 4: 30, 5: 36, 6: 48, 7: 60, 8: 72, 9: 84, 10: 96}

# Generous bounds on what a reader can have measured, by the first pattern that fits a column. A number outside them is
# a code for a missing value, such as -99, or is in another unit.
POSSIBLE_READINGS = {
    "jsw_*_mm": (0, 30),
    "jsw_*_share": (0, 0.4),
    "jsw_*_x": (0, 1),
    "rim_distance_mm": (0, 30),
    "*_width_mm": (20, 200),
    "leg_length_mm": (200, 1400),
    "*_length_mm": (100, 800),
    "mad_mm": (-300, 300),
    "mldfa_deg": (30, 150),
    "mpta_deg": (30, 150),
    "ldta_deg": (30, 150),
    "jlo_deg": (120, 240),
    "wbl_share": (-3, 4),
    "*_deg": (-60, 60),
    "*_px": (1, 9000),
    "kl_grade": (0, 4),
}
