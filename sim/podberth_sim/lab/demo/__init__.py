"""One workload through three real kube-schedulers: stock, MostAllocated, and with Podberth."""
