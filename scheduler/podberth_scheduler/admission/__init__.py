"""The mutating webhook that gives new pods Podberth's `schedulerName`."""
