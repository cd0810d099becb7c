"""Speed, measured side by side. Each contestant runs in a process of its own."""
