"""The host of users' own agents.

base.py has the classes that users derive from, and briefing.py all that their objects are told. adapters.py runs those
objects as agents of the runtime, with randomness.py for their draws. program.py has the object for a `command`.
"""
