"""Tables larger than memory: folders of Parquet files that are sampled for the search and counted in place."""
