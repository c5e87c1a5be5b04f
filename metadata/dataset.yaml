# The card is also this project's README, so its YAML holds only what loading needs.
short_card: true
