"""`dlmarks accept`: examining nodes, judging the readings, and writing the verdicts."""
