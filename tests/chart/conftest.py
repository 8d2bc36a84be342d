# It needs a built image, and runs only when named: `make test-image`.
collect_ignore = ["image"]
