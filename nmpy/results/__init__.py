"""The immutable results of a run, whether nmpy computed them or read them from files."""
