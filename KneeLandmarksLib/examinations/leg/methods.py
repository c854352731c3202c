"""What the report's methods paragraph says of the leg's examination."""

MEASURING = {
    "hka_*": "On long-leg films, a further network placed the centres of the femoral head and the ankle's plafond. "
    "The hip-knee-ankle angle lies between the line from the head to the top of the notch and that from between the "
    "tibial spines to the plafond; varus is negative.",
    "fta_*": "The femorotibial angle lies between the lines from the notch and the tibial spines to the middles of "
    "the two shafts, 10 cm from the joint; varus is negative.",
}
