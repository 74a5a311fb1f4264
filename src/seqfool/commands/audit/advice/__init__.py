"""The advice tries the fixes that fit an audit's failure, and says which to adopt, if any."""
