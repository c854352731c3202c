"""What the report's methods paragraph says of the knee's examination."""

LANDMARKING = (
    "One convolutional network located each knee, and a second placed 16 landmarks (Tiulpin et al., arXiv:1907.12237)."
)
MEASURING = {
    "jsw_*": (
        "A third network found the distal edge of the femoral condyles and the bright subchondral band of the "
        "tibial plateau's floor. Joint-space width was measured between these "
        "margins at fixed locations in Duryea's coordinate system (Neumann et al., Osteoarthritis and Cartilage "
        "2009;17:761-765), perpendicular to the tangent of both condyles, with x = 0 at the medial and x = 1 at the "
        "lateral epicondyle: at x = 0.150 to 0.300 medially and 0.700 to 0.900 laterally. The minimum width was the "
        "least distance between the margins in the weight-bearing part of each compartment, which ended where "
        "the tibial margin began to climb the lateral spine at 15 degrees, or the medial outer rim at 17. Knees that "
        "looked replaced were given no width."
    ),
    "rim_distance_*": (
        "The rim distance ran from the floor of the medial plateau, at its centre, up to the projected rim that lay "
        "closest to the femur. A film on which it exceeded 6.5 mm was marked for review as poorly positioned."
    ),
    "jlca_*": (
        "The joint line convergence angle lay between the tangents of the condyles and of the plateau, positive when "
        "they converged medially."
    ),
    "*_probability": (
        "A network graded each joint that was not replaced, on an aligned view of both compartments. Its "
        "probabilities, and the thresholds on them that gave the reported grade, were calibrated on held-out "
        "subjects. A grade was marked for review where it was unsure or the film was unfit for grading."
    ),
    "kl_probability": (
        "The network for the Kellgren-Lawrence grade (Ann Rheum Dis 1957;16:494-502) had been trained on the central "
        "readings of the Osteoarthritis Initiative."
    ),
}
