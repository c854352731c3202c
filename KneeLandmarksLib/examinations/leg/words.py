"""What users are told about a leg: its doubts, by their codes, and sentences for a study's methods."""

EXPLANATIONS = {
    "hip_not_found": "The film seems to show the whole leg, but its hip was not found.",
    "ankle_not_found": "The film seems to show the whole leg, but its ankle was not found.",
    "doubtful_hip": "The centre of the femoral head is unclear.",
    "doubtful_ankle": "The centre of the ankle is unclear.",
    "hip_cut_off": "The edge of the film cuts the femoral head.",
    "ankle_cut_off": "The edge of the film cuts the ankle.",
    "replaced_hip": "The hip looks replaced.",
    "replaced_ankle": "The ankle looks replaced.",
    "replaced_knee": "The knee is replaced, so its centre is the implant's, and it has no mLDFA or MPTA.",
    "doubtful_knee": "The knee's centre or joint lines are unclear.",
    "doubtful_shaft": "A shaft's edges are unclear, as where the fibula or metal overlaps it.",
    "hip_of_other_side": "The hip looks like the other side's: it is another leg's, or varus and valgus are swapped.",
    "ankle_of_other_side": "The ankle looks like the other side's: it is another leg's, or the knee's side is wrong.",
    "unclear_side": "The knee's side is in doubt, so this may be the other leg, or varus and valgus may be swapped.",
    "out_of_proportion": "The femur, tibia and knee are out of proportion, or a bone points away from the knee.",
}

MEASURING = {
    "hka_*": "On long-leg films, a further network placed the centres of the femoral head and the ankle's plafond. "
    "The hip-knee-ankle angle lies between the line from the head to the top of the notch and that from between the "
    "tibial spines to the plafond; varus is negative.",
    "fta_*": "The femorotibial angle lies between the lines from the notch and the tibial spines to the middles of "
    "the two shafts, 10 cm from the joint; varus is negative.",
}
