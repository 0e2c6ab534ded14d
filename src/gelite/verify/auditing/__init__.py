"""`audit`: where a lower precision breaks a graph, found without a device."""
