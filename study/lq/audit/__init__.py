"""Finding out why the agents of an arm part. `arms.py` finds where they do, and `inquiry.py` why."""
