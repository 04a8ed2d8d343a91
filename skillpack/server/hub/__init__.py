"""The hub: a caller's view as downloads, which another skillpack or any index client can track."""
