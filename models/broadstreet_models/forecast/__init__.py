"""A forecast of tomorrow's sick posts, learnt online. See docs/forecast.md."""
