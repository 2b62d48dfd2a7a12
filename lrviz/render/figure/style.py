"""The figure's colours and the measures of its page."""

INK, GREY, FAINT, RED, AMBER = "#1c2430", "#5b6573", "#b4bcc7", "#d1242f", "#a35200"
PALETTE = (
    *("#1f5fbf", "#e07b00", "#1a8f5a", "#8a3ffc", "#c2185b"),
    *("#0097a7", "#795548", "#827717", "#455a64", "#ef5da8"),
)

# In inches.
WIDTH, LEFT, RIGHT = 10.0, 0.95, 0.3
ROOM = WIDTH - LEFT - RIGHT
