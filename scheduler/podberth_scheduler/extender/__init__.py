"""`podberth serve`: the webhooks that kube-scheduler calls, and the commands that go with them."""
