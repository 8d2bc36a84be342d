"""Makes a recording from the series of kube-state-metrics and cAdvisor."""
