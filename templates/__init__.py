"""Private. Jinja2 templates."""
