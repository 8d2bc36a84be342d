"""The factor that brings the features whose names begin like this to a range of about one."""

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
    "overload": 200.0,  # Few episodes reach it, so longer steps would let its weight wander past zero.
}
