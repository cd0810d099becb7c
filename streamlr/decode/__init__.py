"""Messages to tables. No socket, file or clock."""
