class CatalogError(ValueError):
    """A catalog or one of its shards is damaged, has changed, or is not what is needed."""
