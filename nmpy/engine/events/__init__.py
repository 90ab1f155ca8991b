"""The pass over a subject's records: calls of $PK and $ERROR, doses and steady states."""
