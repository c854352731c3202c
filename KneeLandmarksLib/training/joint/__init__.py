"""The bundled stage 2: one network for a knee's landmarks, outline, side, polarity, stretch, implant and grade."""
