"""The hand-written policies that placement training starts from, as weights of the features."""

# A price feature is a sixteenth of a typical node's price.
PACKING = {
    "cost_root": -6.0,
    "cost_staying": -3.0,
    "cost_staying_root": -18.0,
    "cost_staying_surplus": -2.0,
    "cost_surplus_root": -12.0,
    "cost_kept_root": 8.0,
    "cost_metered": -4.0,
    "gpus_in_use": -0.2,
    "gpus_held": -0.3,
    "held_cost": -20.0,
    "held_cost_root": -200.0,
    "cost_gpus_in_use": -1.0,
    "gpu_packed": 0.2,
    "metered_packed": 0.2,
}
BALANCING = {
    "cpu_packed": -0.3,
    "memory_packed": -0.3,
    "lopsided": -0.3,
    "cpu_now_squared": -12.0,
    "memory_now_squared": -12.0,
}
ALWAYS = {
    "gpus_together": 0.3,
    "large_fits": 0.2,
    "short_fits": 0.5,
    "short_room": 0.2,
    "gpu_starved": -3.0,
    "gpu_tight": -2.0,
    "gpu_stranded": -1.0,
    "gpu_scarce": 3.0,
    "shared_cards": -1.0,
    "card_waste_soon": -3.0,
    "card_waste_ever": -5.0,
    "risk_soon": -6.0,
    "risk_later": -6.0,
    "risk_memory": -6.0,
    "risk_together": -8.0,
    "risk_peak": -3.0,
    "risk_surprise": -3.0,
    "excess_cpu": -800.0,
    "excess_memory": -800.0,
    "excess_unmeasured": -400.0,
    "unrequested": -100.0,
    "overload": -16_000.0,
}
# Where one refusal ends the episode, all that matters is room for the next large VM.
KEEPING_ROOM = {
    "cpu_packed": 0.2,
    "block_free": 0.5,
    "half_blocks_free": 0.4,
    "quarter_blocks_free": 0.3,
    "room_together": 0.2,
}
# A GPU is an eighth of these features and a card's waste less, so a step in their weights must be larger.
SCALES = {
    "card_": 8.0,
    "shared_": 4.0,
    "gpu_": 3.0,
    "idle_": 3.0,
    "risk_": 6.0,
    "cpu_now": 3.0,
    "cpu_mean": 3.0,
    "memory_now": 3.0,
    "cpu_swing": 4.0,
    "memory_swing": 4.0,
    "cost_": 16.0,
    "held_": 32.0,
    "room_taken": 16.0,
    "sized_": 64.0,
    "excess_": 400.0,
    "unrequested": 200.0,
    "overload": 4000.0,
}
