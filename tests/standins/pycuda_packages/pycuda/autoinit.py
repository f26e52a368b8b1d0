from types import SimpleNamespace

device = SimpleNamespace(name=lambda: "Stand-in GPU", compute_capability=lambda: (5, 3))
