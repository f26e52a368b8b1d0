"""Stands in for pycoral's listing."""


def list_edge_tpus():
    return [{"type": "pci", "path": "/dev/apex_0"}]


def get_runtime_version():
    return "BuildLabel(stand-in), RuntimeVersion(14)"
