"""The compartment structure of a PREDPP model, built from $SUBROUTINES, $MODEL and $PK."""
