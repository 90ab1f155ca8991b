"""What `nmpy examples` copies, installed as nmpy.examples."""
