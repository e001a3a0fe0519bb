"""The grower on value ranks."""
