"""The JSON of an explanation. CPU is in cores and memory in bytes."""

from datetime import datetime

from msgspec import Struct

VERSION = 1


class Amounts(Struct):
    cpu: float
    memory: float
    gpus: int


class Use(Struct):
    cpu: float
    memory: float


class Candidate(Struct):
    node: str
    score: int  # What `prioritize` gives it; 0 for a bound node that was not shortlisted.
    gain: float | None
    hot: bool
    pods: int
    allocatable: Amounts
    requested_before: Amounts
    requested_after: Amounts
    used_before: Use
    used_after: Use
    usage_age_seconds: float | None  # None: there was no fresh sample, so use is an estimate.
    hourly_price: float | None = None
    price_estimated: bool = False
    refusing: bool = False  # Its kubelet had lately failed a new pod.
    in_use: bool = False
    hourly_gain: float | None = None  # The gain in money, if the model's values are.


class Reason(Struct):
    feature: str  # Of those on the reason's subject, the one that gives most.
    lead: float  # How much of the first choice's lead in gain comes from the subject.
    text: str


class Model(Struct):
    name: str
    digest: str


class Explanation(Struct):
    version: int
    namespace: str
    name: str
    uid: str
    time: datetime
    shadow: bool  # Podberth's answer was neutral, whatever it chose.
    outcome: str
    fallback: str | None
    model: Model | None
    requests: Amounts | None
    offered: int
    considered: int
    choice: str | None
    bound: str | None
    agreement: str | None
    compared_with: str | None
    reasons: list[Reason]
    candidates: list[Candidate]
