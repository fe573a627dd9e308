"""Trees whose splits come from stumps. A stump is a column maker and a splitter."""
