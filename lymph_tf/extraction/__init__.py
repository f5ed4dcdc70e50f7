"""From a sheet row to tiles, shards or features, through the cache."""
