"""Where the plant and its agents run: in this process, in a child process, or in Ray actors."""
