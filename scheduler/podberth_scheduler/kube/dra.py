"""The fields that Podberth reads of dynamic resource allocation (DRA), at resource.k8s.io/v1."""

from podberth_scheduler.kube.objects import Object, Struct, Taint


class Attribute(Struct, frozen=True):
    string: str | None = None


class Device(Struct, frozen=True):
    name: str = ""
    attributes: dict[str, Attribute] | None = None
    taints: tuple[Taint, ...] | None = None


class Pool(Struct, frozen=True):
    name: str = ""
    generation: int = 0


class SliceSpec(Struct, frozen=True):
    driver: str = ""
    node_name: str | None = None
    pool: Pool = Pool()
    devices: tuple[Device, ...] | None = None


class ResourceSlice(Object, frozen=True):
    spec: SliceSpec = SliceSpec()


class Cel(Struct, frozen=True):
    expression: str = ""


class DeviceSelector(Struct, frozen=True):
    cel: Cel = Cel()


class ClassSpec(Struct, frozen=True):
    selectors: tuple[DeviceSelector, ...] | None = None
    extended_resource_name: str | None = None


class DeviceClass(Object, frozen=True):
    spec: ClassSpec = ClassSpec()


class ExactRequest(Struct, frozen=True):
    device_class_name: str = ""
    allocation_mode: str = "ExactCount"
    count: int = 1
    tolerations: tuple[Struct, ...] | None = None
    admin_access: bool | None = None


class DeviceRequest(Struct, frozen=True):
    exactly: ExactRequest | None = None


class DeviceClaim(Struct, frozen=True):
    requests: tuple[DeviceRequest, ...] | None = None


class ClaimSpec(Struct, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class Allocated(Struct, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool | None = None


class DeviceAllocation(Struct, frozen=True):
    results: tuple[Allocated, ...] | None = None


class Allocation(Struct, frozen=True):
    devices: DeviceAllocation = DeviceAllocation()


class Consumer(Struct, frozen=True):
    uid: str = ""


class ClaimStatus(Struct, frozen=True):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] | None = None


class ResourceClaim(Object, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()


class TemplateSpec(Struct, frozen=True):
    spec: ClaimSpec = ClaimSpec()


class ResourceClaimTemplate(Object, frozen=True):
    spec: TemplateSpec = TemplateSpec()
