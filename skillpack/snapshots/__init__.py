"""Build, store, search, compare, swap and retire snapshots."""
