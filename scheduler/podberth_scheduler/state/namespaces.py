"""Namespaces' labels and Services' selectors, which affinity terms and default spreading depend on."""

from copy import deepcopy

from podberth_scheduler.kube.objects import Labels, Object, Service
from podberth_scheduler.kube.selectors import Selector, SelectorIndex, equal_to


class Namespaces:
    def __init__(self) -> None:
        self.by_uid: dict[str, str] = {}
        self._by_name: dict[str, Object] = {}

    def put(self, namespace: Object) -> None:
        self.by_uid[namespace.metadata.uid] = namespace.metadata.name
        self._by_name[namespace.metadata.name] = namespace

    def drop(self, uid: str) -> None:
        name = self.by_uid.pop(uid, "")
        if name in self._by_name and self._by_name[name].metadata.uid == uid:
            del self._by_name[name]

    def known_labels(self, name: str) -> Labels | None:
        """It is one look-up, and so needs no lock."""
        namespace = self._by_name.get(name)
        return None if namespace is None else namespace.metadata.labels or {}

    def labels(self, name: str) -> Labels:
        return self.known_labels(name) or {"kubernetes.io/metadata.name": name}


class Services:
    def __init__(self) -> None:
        self.by_uid: dict[str, tuple[str, Selector]] = {}
        self._by_namespace: dict[str, SelectorIndex[str]] = {}

    def put(self, service: Service) -> None:
        uid, namespace = service.metadata.uid, service.metadata.namespace
        self.drop(uid)
        if selector := equal_to(service.spec.selector):
            self.by_uid[uid] = namespace, selector
            self._by_namespace.setdefault(namespace, SelectorIndex()).add(uid, selector)

    def drop(self, uid: str) -> None:
        if uid in self.by_uid:
            namespace, selector = self.by_uid.pop(uid)
            self._by_namespace[namespace].remove(uid, selector)
            if not self._by_namespace[namespace]:
                del self._by_namespace[namespace]

    def copy(self) -> "Services":
        return deepcopy(self, {id(selector): selector for _, selector in self.by_uid.values()})

    def selector_for(self, namespace: str, labels: Labels) -> Selector:
        """The selectors of all Services that select a pod with these labels, joined. Empty if none does."""
        index = self._by_namespace.get(namespace)
        uids = index.matching(labels) if index else ()
        return tuple(expression for uid in uids for expression in self.by_uid[uid][1])
