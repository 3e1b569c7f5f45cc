"""When to create an event, what to send to whom, and how lost events are repaired."""
