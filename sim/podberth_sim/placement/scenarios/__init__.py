"""The benchmark protocols. Each draws episodes, and says what a played episode scored."""
