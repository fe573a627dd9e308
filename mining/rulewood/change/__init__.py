"""Kind `change`: the segments that grew or shrank in a batch against Train."""
