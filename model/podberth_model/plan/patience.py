"""What a move and a purchase are taken to cost, and the controller's limits on them."""

HOUR = 3600.0
PATIENCE = 1200.0  # the price of a move, in seconds of a typical node
NEW_FIRST_SHARE = 0.25  # of that price, if the workload is never short of a pod
OVERLAP_HOURS = 0.25  # for which a started node and the one that it replaces are both paid for
MOST_STARTED, STARTED_SHARE = 20, 0.5  # in one purchase: nodes, and their share of the bill
