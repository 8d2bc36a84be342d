"""The job queue's decision: which job starts next, on which type of card, or wait."""
