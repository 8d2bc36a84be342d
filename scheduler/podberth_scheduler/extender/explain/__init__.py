"""`podberth explain`: the server describes a logged decision, and the command fetches and shows it."""
