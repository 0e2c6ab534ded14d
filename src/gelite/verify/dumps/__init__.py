"""`compare_dump`: finding the node at which a device's dump goes wrong."""
