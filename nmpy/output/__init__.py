"""Writers and readers of NONMEM's formats: the listing, side files, tables and printer plots."""
