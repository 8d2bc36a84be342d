"""Row numbers for keys that come and go."""

from array import array


class Rows:
    """Gives each key a row, and reuses the rows of removed keys so that tables stay bounded."""

    def __init__(self, *, reserved: int = 0) -> None:
        self._rows: dict[str, int] = {}
        self._keys = [""] * reserved
        self._free: list[int] = []
        self.removals = 0
        self.freed_at = array("q", [0] * reserved)  # By row: the count of removals when it was last freed.
        self.get, self.key = self._rows.get, self._keys.__getitem__

    def add(self, key: str) -> int:
        """Return the key's row, giving it one if it has none."""
        row = self._rows.get(key)
        if row is None:
            if not self._free:
                self._free.append(len(self._keys))
                self._keys.append("")
                self.freed_at.append(0)
            row = self._rows[key] = self._free.pop()
            self._keys[row] = key
        return row

    def remove(self, key: str) -> int:
        row = self._rows.pop(key)
        self._keys[row] = ""
        self._free.append(row)
        self.removals += 1
        self.freed_at[row] = self.removals
        return row
