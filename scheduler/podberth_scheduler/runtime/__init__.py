"""What every live process shares: settings, health, metrics, informers, the lease, Events and writes."""
