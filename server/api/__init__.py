"""The HTTP side of the server: connections, bodies, routes and replies."""
