"""The `ray` engine: Ray places, starts and watches the processes, and steps travel on sockets."""
