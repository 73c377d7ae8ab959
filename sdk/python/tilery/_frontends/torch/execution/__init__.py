"""Running or timing a partitioned graph, and keeping its tensors on the device."""
