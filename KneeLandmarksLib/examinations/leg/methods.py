"""What the report's methods paragraph says of the leg's examination."""

MEASURING = {
    "hka_*": "On long-leg films, a further network placed the centres of the femoral head and the ankle's plafond. "
    "The hip-knee-ankle angle lies between the line from the head to the top of the notch and that from between the "
    "tibial spines to the plafond; varus is negative.",
    "cpak": "The arithmetic hip-knee-ankle angle is MPTA minus mLDFA, and the joint line's obliquity their sum. "
    "They give the CPAK type (MacDessi et al., Bone Joint J 2021), with neutral ranges of -2 to 2 and 177 to 183°.",
    "wbl_*": "The weight-bearing line runs from the hip's centre to the ankle's, and crosses the plateau's tangent "
    "at a share of the way from its medial edge to its lateral one.",
    "fta_*": "The femorotibial angle lies between the lines from the notch and the tibial spines to the middles of "
    "the two shafts, 10 cm from the joint; varus is negative.",
}
